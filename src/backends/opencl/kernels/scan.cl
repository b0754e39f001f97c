// Running sums or products. A work item walks one line of LENGTH elements, which lie INNER apart.

INLINE void STEP(run)(ARGUMENTS, uint tile, uint item, local uint4* scratch, Gate* gate) {
  AWAIT();
  const uint line = tile * ITEMS + item;
  STEP(Lead) total = IDENTITY;
  for (uint i = 0; i < LENGTH && line < LINES; ++i) {
    const uint at = (line / INNER * LENGTH + (REVERSE ? LENGTH - 1 - i : i)) * INNER + line % INNER;
    const STEP(Lead) next = COMBINE(total, DATA(at, 0, 1));
    STEP(finish)(PASS, at, 0, 1, STEP(fetch)(PASS, at, 0, 1), EXCLUSIVE ? total : next);
    total = next;
  }
}
