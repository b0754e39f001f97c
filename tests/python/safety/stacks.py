"""Work on a thread whose stack is too small for deep recursion."""

import threading


def on_a_small_stack(work, size=256 << 10):
    results = []
    before = threading.stack_size(size)
    thread = threading.Thread(target=lambda: results.append(work()))
    thread.start()
    threading.stack_size(before)
    thread.join()
    return results[0]
