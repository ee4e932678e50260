"""What `tools/dev gpu-check` does; docs/internals/testing.md describes it.

Only `bundle` may use Graft's package, and only it and `peer_runs` Transformers or PEFT. The rest
runs where there is nothing but PyTorch. `steps` lists what `run` does. `tools/dev` puts
`benchmarks` and `test/EndToEnd` on the path.
"""
