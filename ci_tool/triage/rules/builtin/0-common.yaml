# What all rules share: the categories, and the lines that are noise, warnings or signs of success.
#
# The files of this folder are read in the order of their names. Of the rules that match, the first names the cause.
# ../schema.py explains each field. Under a rule's `match`, each line is a pattern and then its example. Write one
# message to a line, with an example for each branch: tests/unit/triage/test_builtin_rules.py checks them all.
#
# Projects' rule files name rule ids and vocabulary terms, so none may be renamed or removed. Cause ids depend on a
# rule's category, id, named groups, `group_by` and `by_site`. Its advice and owner can be changed freely.
version: 1

# The defaults for the rules of each category. A test keeps the table in docs/triage.md equal to these.
categories:
  plan-dtype-mismatch:
    owner: caller
    needs: host
    advice: Give plan() the real q_data_type, kv_data_type and o_data_type. They default to torch.float16.
  rope-cache-dtype-mismatch:
    owner: caller
    needs: host
    advice: FlashInfer's rope wants a float32 cos/sin cache. Other rotary kernels want it in the query's dtype.
  dtype-mismatch:
    owner: caller
    needs: emulate
    advice: Cast at the call. Indices are int32, and q, k and v usually share one dtype.
  shape-mismatch:
    owner: caller
    needs: emulate
    advice: Correct the tensor's shape, size or layout at the call. A new version may check what an old one did not.
  api-break:
    owner: caller
    needs: host
    advice: Pin the previous version, then adapt the call. Pass options by keyword, and avoid private functions.
  unsupported-config:
    owner: upstream
    needs: emulate
    advice: No kernel covers this configuration. Try another backend or dtype, or a newer release.
    advice_elsewhere: The library that raised this does not cover the configuration. Try another backend or dtype.
  unsupported-arch:
    owner: environment
    needs: gpu  # only a card refuses a kernel that was built for another
    advice: Check nvcc's version and FLASHINFER_CUDA_ARCH_LIST, then choose a backend that is built for this GPU.
  abi-mismatch:
    owner: environment
    needs: host
    advice: Install the build that was made for this torch, CUDA and glibc, and clear the JIT cache.
  companion-version-mismatch:
    owner: environment
    needs: host
    advice: Pin flashinfer-python, flashinfer-cubin and flashinfer-jit-cache together. Do not switch the check off.
  missing-dependency:
    owner: environment
    needs: host
    advice: Install the package, or upgrade it if it is too old.
  toolchain-missing:
    owner: environment
    needs: compile
    advice: Install the full CUDA toolkit and a C++ compiler, point CUDA_HOME at the toolkit, and put ninja on PATH.
  jit-compile-error:
    owner: upstream
    needs: compile
    advice: Check that nvcc, CCCL and tvm-ffi suit each other, and clear the JIT cache. Else report the first error.
    advice_elsewhere: The build failed, and does not show FlashInfer's sources. Start from the first error.
  artifact-download:
    owner: infrastructure
    needs: gpu
    retry: true
    advice: Retry, unless the machine has no network. Cache the downloads, or for cubins give --prebuilt.
  install-resolution:
    owner: caller
    needs: host
    advice: The installer found no set of packages that fits. Check the pins, and that the index has those versions.
  workspace-overflow:
    owner: caller
    needs: emulate
    advice: Give the wrapper a bigger workspace buffer, or a smaller batch. Check the length of indptr too.
  gpu-oom:
    owner: caller
    needs: gpu
    advice: Make the test smaller, and look for other processes that hold the GPU's memory.
  host-oom:
    owner: infrastructure
    needs: host
    retry: true
    advice: The machine ran out of memory. Retry with fewer jobs; MAX_JOBS=4 bounds a kernel build's memory.
  illegal-memory-access:
    owner: upstream
    needs: emulate
    retry: true
    advice: Later tests fail too once this happens. Rerun the first one alone, with CUDA_LAUNCH_BLOCKING=1.
    advice_elsewhere: >-
      The fault does not say whose kernel made it. Rerun the first failed test alone, with CUDA_LAUNCH_BLOCKING=1.
  deadlock:
    owner: upstream
    needs: emulate
    advice: The threads of a kernel wait for each other. Report it to FlashInfer.
    advice_elsewhere: The threads of a kernel wait for each other. Find out whose kernel it is.
  cuda-graph-capture:
    owner: caller
    needs: gpu  # the emulator knows only some of what a capture forbids
    advice: Move host copies, synchronisation, allocation and plan() out of the captured region.
  numerical-mismatch:
    owner: upstream
    needs: emulate
    advice: >-
      A few elements just past the bound suggest a tolerance that is too tight. A large share, or NaN, is a wrong
      kernel: report it to FlashInfer.
    advice_elsewhere: >-
      A few elements just past the bound suggest a tolerance that is too tight, and a large share or NaN a wrong
      kernel. A baseline tells whether FlashInfer has changed these numbers.
  no-kernel-launched:
    owner: upstream
    needs: host
    advice: Look for a silent fallback to plain torch or to another backend.
  nccl-error:
    owner: infrastructure
    needs: gpu
    retry: true
    advice: Read the NCCL WARN and "Last error" lines, with NCCL_DEBUG=WARN, and check the size of /dev/shm.
  driver-error:
    owner: infrastructure
    needs: gpu
    retry: true
    advice: Upgrade the driver, or choose a torch that it can run with --torch. Replace a node that has ECC errors.
  timeout:
    owner: unknown  # a hang in a kernel reads the same as a slow machine
    needs: gpu  # the emulator's speed says nothing of a card's
    retry: true
    advice: Rule out a cold JIT cache, a slow model load and a stale file lock before calling it a hang.
  disk-full:
    owner: infrastructure
    needs: host
    retry: true
    advice: Free some space, or move TMPDIR and CI_TOOL_CACHE_DIR.
  permission-denied:
    owner: environment
    needs: host
    advice: Make that path writable, or move it. FLASHINFER_WORKSPACE_BASE and FLASHINFER_CUBIN_DIR move the caches.
  port-in-use:
    owner: infrastructure
    needs: host
    retry: true
    advice: Pick a free port, and stop the processes that an earlier job left behind.
  crash:
    owner: upstream
    needs: emulate
    retry: true
    advice: The process died in native code. Report it with the stack from the log.
    advice_elsewhere: The process died in native code. Its stack tells in which library, and does not show FlashInfer.
  unknown:
    owner: unknown
    needs: host
    advice: No rule knows this failure. Read the full log, or run the command that reproduces it.

# Lines that never decide, whatever else they say.
noise:
  # INFO and DEBUG lines, in the formats of several loggers.
  - '^(?:E +)?(?:\([^)]*\) |\[[^\]]*\] ?|[\w.:,-]+ +[-|] +)*(?:INFO|DEBUG|TRACE)\b|NCCL INFO'
  - '^(?:\[[^\]]*\] ?)*\[[^\]]*(?:INFO|DEBUG|\binfo\b)|^\[?I\d{3,4} |^\[I\]|"level(?:name)?": ?"(?i:info|debug)"|\blevel=(?:info|debug)'
  # The hints that torch and SGLang print after an error, which name other errors.
  - '^(?:E +)?\s*(?:Compile with .?TORCH_USE_CUDA_DSA|For debugging consider passing|CUDA kernel errors might be async)'
  - '^(?:E +)?\s*(?:Possible solutions|\d\. (?:set --|disable |Set --))|py-spy|Pyspy'
  - '^compilation terminated\.$'  # gcc's, after a fatal error
  # Complaints that healthy runs print too.
  - 'Failed to initialize NumPy|Prebuilt kernels not found|destroy_process_group\(\) was not called|has NOT been destroyed'
  - 'Ignor(?:e|ing) import error|Unable to register cu\w+ factory|resource_tracker'
  - '^(?:[\w./-]+ +){1,4}(?:INFO|DEBUG) '  # the level after a few columns
  - '^(?:HEAD is now at|Previous HEAD position was) '  # a commit's subject
  # A count of zero failures, a setting, or a test's id alone.
  - '^[\w ]+(?:[Ff]ailed|[Ee]rrors|elements): +0(?: |$)|^\s*TIMEOUT: \d+$|^\S+\.py::\w[\w:]*(?:\[.*\])?\s*$'
  - 'HTTP/[\d.]+" \d{3}'  # a server's access log
  # A test that pytest only collected, or that did not fail.
  - '^\S+::\S.* (?:PASSED|SKIPPED|XFAIL|XPASS|RERUN)\b|^(?:PASSED|SKIPPED|XFAIL|XPASS|RERUN) |^\s*<(?:Function|Module) '
  # A test that passed under cargo, unittest, Go, CTest, TAP or Jest. Its name may be any error's.
  - ' \.\.\. (?:ok|ignored|skipped)\b|^\s*(?:--- (?:PASS|SKIP):|=== RUN |PASS |ok \d+ |✓ |✔ )|Test +#\d+: .* Passed '
  - '^(?:\$|\+{1,3}) |^\s*(?:echo|grep) |^##\[(?:group|command|debug)\]'  # a command, as the shell echoes it
  # Source code in a traceback, which quotes messages that it may never have raised.
  - '^(?:E +|>\s+|\s+)(?:raise |with |except |return |if |elif |def |# |logger\.|print\(|warnings\.warn\()'
  - '^(?:>\s+|\s{4,})(?:assert |f?["''])|^\s*(?:❱ *)?\d+ (?:│|\| )'
  # The same in a box that Rich draws: a numbered line, a statement, or a box inside another.
  - '^\s*(?:(?:❱ *)?\d+ |raise |except |f?["'']).*│\s*$|│ +│\s*$'
  - '^\w+ += ["''\[({<]'  # pytest's display of arguments and locals
  # A frame of a native or a Python stack.
  - '^\s*(?:frame )?#\d+:? +(?:0x|[\w:]+\(|<unknown)|^\s*File "[^"]*", line \d+,? in \S+$'

# Lines that only the rules with `in_warnings` see. A match in one is a guess.
warnings:
  - '^(?:[\w./-]+ +){1,4}WARN(?:ING)? |^[:\s]*Skipping |, skipping\b'
  - '^(?:E +)?(?:\([^)]*\) |\[[^\]]*\] ?|[\w.:,-]+ +[-|] +)*\s*(?:WARN(?:ING)?|[Ww]arning|DEPRECATION)\b|NCCL WARN'
  - '^(?:\[[^\]]*\] ?)*\[[^\]]*(?:WARN|\bwarning\b)|^\[?W\d{3,4} |^\[W[\] ]|^##\[warning\]|^::warning'
  - '"level(?:name)?": ?"(?i:warn)|\blevel=warn'
  # pip calls these errors, but has installed the packages.
  - 'pip.s dependency resolver does not currently|^\S+ \S+ requires \S.*, (?:but you have|which is not installed)'
  - '[a-z]Warning: |: warning(?: #[\w-]+)? ?: |^\S+ warning *: |Ignoring incompatible flashinfer'
  # The program says that it tries again, or takes another way.
  - '^[^:]*(?:[Ff]alling back|[Ww]ill retry|Retrying)|[.,;] +(?:[Rr]etrying|[Ff]alling back to)\b|[Aa]ttempt \d+(?:/| of )\d+\)?:? failed'
  - 'Cannot use FA version \d'  # which vLLM logs as an error, and then takes another backend

# Lines that tell of a success. They cancel the warnings and the `transient` errors before them.
recovered:
  - 'Successfully (?:installed|built|downloaded)|[Dd]ownloaded successfully|^Installed \d+ packages? in'
  - 'Application startup complete|The server is fired up|Uvicorn running on'
