"""The file system: positioned reads and writes, locks, publishing, folder trees, text files and HDF5 files."""
