# yourturn settings. Use them with: yourturn serve --config THIS_FILE
# Everything but a backend is optional. A value marked = is the default.
# ${VAR} takes a value from the environment. Saving this file reloads a running server.

backends:
  - url: http://127.0.0.1:8000       # the engine and its models are detected
#   engine: auto                     # = ; or vllm, sglang, llama.cpp, ollama, tgi, triton, generic
#   models: [my/model]               # instead of the engine's own list
#   api_key: ${ENGINE_KEY}           # sent to the engine; or api_key_file: PATH
#   concurrency: auto                # = ; learned, or a number
#   max_token_gap: 150ms             # run fewer at once while streams are slower than this
#   max_kv_usage: 0.9                # run fewer at once while the KV cache is fuller than this
#   metrics_url: http://127.0.0.1:8002/metrics   # where its gauges are, if not at /metrics
#   read_timeout: 1h                 # = ; give up on an engine that is silent for this long
#   paths: [/generate, /v3/*]        # more routes to queue
#   passthrough: [/slots]            # more routes to relay without waiting
#                                    # ca_file: PATH trusts a private certificate authority

# aliases: {default-chat: my/model}

# listen: 127.0.0.1:8470             # = ; a change needs a restart
# auth: keys                         # = open on loopback, keys on any other address
# keys:                              # beside those made by `yourturn keys add`
#   - user: u1
#     sha256: 2bb80d537b1da3e38bd30361aa855686bde0eacd7162fef6a25fe97bf527a25b
#     admin: false                   # =
#     proxy: false                   # = ; true trusts it to name the users it speaks for
# admin_group: gpu-admins            # a Unix group whose members are admins
# allowed_origins: [https://chat.example.org]   # web pages that may call this server
# allowed_hosts: [gpu-box.example.org]          # more names for this server, in open mode

# requests:
#   policy: fair                     # = ; or round-robin, fifo
#   max_waiting: 20000               # =
#   max_waiting_bytes: 1G            # = ; uploads in progress count too
#   max_wait: 10m                    # =
#   max_body: 32M                    # =
#   upload_timeout: 10s              # = ; refuse an upload that stalls for this long
#   reader_timeout: 60s              # = ; drop a caller that reads nothing for this long

# teams:
#   vision: {weight: 2, max_waiting: 1000}
# users:
#   u1: {team: vision, weight: 1, max_waiting: 100}
# defaults:                          # for each user
#   weight: 1                        # =
#   max_waiting: 5000                # =

# history:                           # a row per request, for `yourturn export`; never prompts or replies
#   keep: 30d                        # = ; 0 keeps no rows, and `yourturn usage` still works
#   max_rows: 1000000                # = ; past this, the oldest are dropped

# shutdown:
#   delay: 0s                        # = ; keep taking work this long after /readyz fails
#   timeout: 25s                     # = ; then let running requests finish for this long
