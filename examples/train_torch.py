"""A tiny CTC recogniser, trained from a bundle.

speechpack prepare examples/librivox -o out/librivox.h5
python examples/train_torch.py out/librivox.h5
"""

import sys

import torch

import speechpack


def main(path: str) -> None:
    torch.manual_seed(0)
    with speechpack.open(path) as bundle:
        model = torch.nn.Sequential(
            torch.nn.Conv1d(bundle.streams["mel"].dim, 128, kernel_size=9, padding=4),
            torch.nn.ReLU(),
            torch.nn.Conv1d(128, bundle.streams["text"].dim, kernel_size=9, padding=4),
        )
        optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
        for epoch in range(12):
            batches = speechpack.batches(bundle, batch_size=2, normalize=True, epoch=epoch)
            total = 0.0
            for batch in torch.utils.data.DataLoader(batches, batch_size=None, num_workers=2):
                scores = model(batch["mel"].transpose(1, 2)).permute(2, 0, 1).log_softmax(-1)
                # Id 0 is the padding symbol, which no transcript holds, so it serves as CTC's blank.
                loss = torch.nn.functional.ctc_loss(scores, batch["text"], batch.lengths["mel"], batch.lengths["text"])
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                total += loss.item()
            print(f"epoch {epoch}: loss {total / len(batches):.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
