export function firstFailure(run, seeds) {
  for (let seed = 1; seed <= seeds; seed++) {
    try {
      run(seed);
    } catch (error) {
      return `seed ${seed}: ${error.message}`;
    }
  }
  return null;
}
