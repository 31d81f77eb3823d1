"""finetune.py start|save: Hugging Face's Trainer on distilgpt2, on the CPU."""

import sys

from stopwatch import Stopwatch

saves = sys.argv[1] == "save"
watch = None if saves else Stopwatch()

import torch  # noqa: E402
from transformers import (  # noqa: E402
    AutoModelForCausalLM,
    GPT2LMHeadModel,  # noqa: F401
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

if watch:
    watch.waited()


class Timing(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        global watch
        watch = watch or Stopwatch()
        watch.worked()
        control.should_training_stop = not watch.running

    def on_save(self, *_, **__):
        watch.waited()


tokens = torch.randint(50_000, (1000, 16))
arguments = TrainingArguments(
    "data/run",
    per_device_train_batch_size=1,
    max_steps=1000 if saves else 1,
    save_strategy="steps" if saves else "no",
    save_steps=2,
    save_total_limit=1,
    use_cpu=True,
    disable_tqdm=True,
    report_to=[],
)
Trainer(
    AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2"),
    arguments,
    train_dataset=[{"input_ids": row, "labels": row} for row in tokens],
    callbacks=[Timing()],
).train()
