"""Fine-tunes Whisper on a corpus with the Hugging Face Trainer.

pip install ".[listen,parquet]" accelerate
python examples/finetune_whisper.py examples/librivox out/whisper [MODEL [LANGUAGE]]
"""

import sys

import torch
import transformers

import speechpack


def whisper_inputs(batch: speechpack.Batch) -> dict[str, torch.Tensor]:
    """The model puts the first token in front of the labels by itself."""
    return {"input_features": torch.tensor(batch["mel"]).transpose(1, 2), "labels": torch.tensor(batch["text"][:, 1:])}


def main(corpus: str, output: str, name: str = "openai/whisper-tiny", language: str = "en") -> None:
    # The saved tokenizer puts the tokens for this language and task before each text.
    transformers.AutoProcessor.from_pretrained(name, language=language, task="transcribe").save_pretrained(output)
    text = {"units": "subwords", "vocabulary": f"{output}/tokenizer.json"}
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    recipe = {"extends": f"whisper-{model.config.num_mel_bins}", "streams": {"text": text}}
    speechpack.prepare(corpus, f"{output}/train.h5", recipe=recipe, where='split == None or "train" in split')

    batches = speechpack.batches(f"{output}/train.h5", batch_size=2, pad_to=3000, skip_long=True, pad={"text": -100})
    model.freeze_encoder()
    arguments = transformers.TrainingArguments(
        output, num_train_epochs=3, learning_rate=5e-5, logging_steps=1, save_strategy="no", disable_tqdm=True
    )
    trainer = transformers.Trainer(model, arguments)
    trainer.get_train_dataloader = lambda: batches.loader(collate_fn=whisper_inputs)
    trainer.train()
    trainer.save_model()


if __name__ == "__main__":
    main(*sys.argv[1:])
