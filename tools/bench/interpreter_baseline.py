"""Times jupyter_client against IPython's kernel, inside a machine.

It prints the seconds from the kernel's start to the value of 1+1 after "import pandas".
For each line of input, it then prints the seconds that another 1+1 takes.
"""

import sys
import time
from typing import Any

from jupyter_client.manager import KernelManager

manager = KernelManager(kernel_name="python3")
began = time.perf_counter()
manager.start_kernel()
client = manager.client()
client.start_channels()
# Without wait_for_ready, whose pauses are not the kernel's time.
reply = client.execute("import pandas", user_expressions={"sum": "1+1"}, reply=True, timeout=300)
cold = time.perf_counter() - began
assert reply["content"]["user_expressions"]["sum"]["data"]["text/plain"] == "2", reply
client.wait_for_ready(timeout=300)
print(cold, flush=True)

for _ in sys.stdin:
    messages: list[dict[str, Any]] = []
    began = time.perf_counter()
    client.execute_interactive("1+1", output_hook=messages.append, timeout=300)
    warm = time.perf_counter() - began
    assert [m["content"]["data"]["text/plain"] for m in messages if m["msg_type"] == "execute_result"] == ["2"], messages
    print(warm, flush=True)

manager.shutdown_kernel(now=True)
