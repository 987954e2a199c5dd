"""A small CTC recogniser under Lightning, on two processes, with augmentation from stored audio.

pip install lightning
speechpack prepare examples/librivox -o out/audio.h5 --recipe waveform
python examples/train_lightning.py out/audio.h5 [NOISES.h5]
"""

import sys

import lightning
import torch

import speechpack
from speechpack import transforms as T


class Recogniser(lightning.LightningModule):
    def __init__(self, symbols: int) -> None:
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Conv1d(80, 128, kernel_size=9, padding=4),
            torch.nn.ReLU(),
            torch.nn.Conv1d(128, symbols, kernel_size=9, padding=4),
        )

    def training_step(self, batch: speechpack.Batch) -> torch.Tensor:
        scores = self.layers(batch["fbank"].transpose(1, 2)).permute(2, 0, 1).log_softmax(-1)
        # Id 0 is the padding symbol, which no transcript holds, so it serves as CTC's blank.
        loss = torch.nn.functional.ctc_loss(scores, batch["text"], batch.lengths["fbank"], batch.lengths["text"])
        print(
            f"epoch {self.current_epoch}, rank {self.global_rank}: loss {loss:.3f} on {batch.ids}\n", end="", flush=True
        )
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=2e-3)


def main(path: str, noises: str | None = None) -> None:
    lightning.seed_everything(0)
    noise = [T.Noise(noises, snr_db=(10, 20))] if noises else []
    augment = [T.Speed([0.9, 1.0, 1.1]), T.Gain(), *noise, T.Features("kaldi-fbank"), T.Normalize(), T.SpecAugment()]
    with speechpack.open(path) as bundle:
        batches = speechpack.batches(bundle, streams=["fbank", "text"], max_frames=2000, transform=augment)
        trainer = lightning.Trainer(
            accelerator="cpu",
            devices=2,
            max_epochs=15,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
        )
        trainer.fit(Recogniser(bundle.streams["text"].dim), batches.loader())


if __name__ == "__main__":
    main(*sys.argv[1:])
