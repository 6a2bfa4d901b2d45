"""What runs the kernels: settings, rows in blocks, and threads.

    config, backends   which kernels run, and on how many threads
    rows               the user's matrix, handed over a block at a time
    threads            the pool: `run_all(task, items)` is the only way onto it
    blocks             cuts a pass that treats each row alone, such as scoring
    lanes              cuts a pass that adds rows into sums by label, such as a tally
    steps              cuts work on a model's own tables

Wherever a cut could change a sum, it follows the shape of the work alone, never the thread count.
"""
