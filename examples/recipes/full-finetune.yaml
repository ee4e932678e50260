# Every weight, on two ranks that share out the optimizer's state. After a crash or a stop, the same
# command continues the run.
#   graft train examples/recipes/full-finetune.yaml --data train.jsonl
model: HuggingFaceTB/SmolLM2-135M-Instruct
output_dir: runs/full-finetune
full_finetune: true
weight_decay: 0.01
warmup_steps: 10
dp: 2
zero: 1
save_steps: 200
save_total_limit: 2
resume_from_checkpoint: auto
