"""Layout files: a few lines that state where a corpus has its audio, its texts and all else."""
