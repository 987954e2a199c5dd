const XXH3_SECRET = new DataView(Uint8Array.from((
  "b8fe6c3923a44bbe7c01812cf721ad1cded46de9839097db7240a4a4b7b3671fcb79e64eccc0e578825ad07dccff7221"
  + "b8084674f743248ee03590e6813a264c3c2852bb91c300cb88d0658b1b532ea371644897a20df94e3819ef46a9deacd8"
  + "a8fa763fe39c343ff9dcbbc7c70b4f1d8a51e04bcdb45931c89f7ec9d9787364eac5ac8334d3ebc3c581a0fffa1363eb"
  + "170ddd51b7f0da49d316552629d4689e2b16be587d47a1fc8ff8b8d17ad031ce45cb3a8f95160428afd7fbcabb4b407e"
).match(/../g), pair => parseInt(pair, 16)).buffer);

/**
 * The low half of XXH3-128, in hex, of more than 240 bytes.
 * Browsers have only SHA, for which making the page would have to read the whole corpus.
 */
function xxh3(buffer) {
  const [data, size] = [new DataView(buffer), buffer.byteLength];
  const secret = offset => XXH3_SECRET.getBigUint64(offset, true);
  const sums = BigUint64Array.of(
    0xc2b2ae3dn, 0x9e3779b185ebca87n, 0xc2b2ae3d27d4eb4fn, 0x165667b19e3779f9n,
    0x85ebca77c2b2ae63n, 0x85ebca77n, 0x27d4eb2f165667c5n, 0x9e3779b1n,
  );
  const addStripe = (start, keyStart) => {
    for (let lane = 0; lane < 8; lane++) {
      const [at, keyAt] = [start + 8 * lane, keyStart + 8 * lane];
      const low = (data.getUint32(at, true) ^ XXH3_SECRET.getUint32(keyAt, true)) >>> 0;
      const high = (data.getUint32(at + 4, true) ^ XXH3_SECRET.getUint32(keyAt + 4, true)) >>> 0;
      sums[lane ^ 1] += data.getBigUint64(at, true);
      sums[lane] += BigInt(low) * BigInt(high);
    }
  };
  for (let stripe = 0; stripe < Math.floor((size - 1) / 64); stripe++) {
    addStripe(64 * stripe, 8 * (stripe % 16));
    if (stripe % 16 === 15) sums.forEach((sum, lane) => { sums[lane] = (sum ^ sum >> 47n ^ secret(128 + 8 * lane)) * 0x9e3779b1n; });
  }
  addStripe(size - 64, 121);
  let hash = BigInt(size) * 0x9e3779b185ebca87n;
  for (let lane = 0; lane < 8; lane += 2) {
    const product = (sums[lane] ^ secret(11 + 8 * lane)) * (sums[lane + 1] ^ secret(19 + 8 * lane));
    hash = BigInt.asUintN(64, hash + (product ^ product >> 64n));
  }
  hash = BigInt.asUintN(64, (hash ^ hash >> 37n) * 0x165667919e3779f9n);
  return (hash ^ hash >> 32n).toString(16).padStart(16, "0");
}
