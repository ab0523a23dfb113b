"""Train a small network on MHDE features of the CWRU data, and log it to TensorBoard.

    python experiments/lightning_example.py [--root DIR] [--logdir runs]
    tensorboard --logdir runs

Without --root, the files are downloaded into the user's cache. The test recordings are whole files
that training never sees, but they come from the same physical bearings, at another load.
"""

import argparse

import lightning
import torch
from lightning.pytorch.loggers import TensorBoardLogger
from torch import nn

from torchentropy.lightning import CWRUDataModule


class Classifier(lightning.LightningModule):
    def __init__(self, features, classes):
        super().__init__()
        self.save_hyperparameters()
        self.layers = nn.Sequential(
            nn.BatchNorm1d(features), nn.Linear(features, 64), nn.ReLU(), nn.Linear(64, classes)
        )

    def step(self, batch, part):
        features, targets = batch
        scores = self.layers(features)
        loss = nn.functional.cross_entropy(scores, targets)
        accuracy = (scores.argmax(1) == targets).float().mean()
        self.log_dict(
            {f"{part}/loss": loss, f"{part}/accuracy": accuracy}, on_step=False, on_epoch=True
        )
        return loss

    def training_step(self, batch):
        # Batch normalisation cannot train on a last batch of one window.
        return self.step(batch, "train") if len(batch[1]) > 1 else None

    def validation_step(self, batch):
        self.step(batch, "val")

    def test_step(self, batch):
        self.step(batch, "test")

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.01)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--root", help="a folder of CWRU files")
    parser.add_argument("--logdir", default="runs")
    parser.add_argument("--epochs", type=int, default=20)
    args = parser.parse_args(argv)

    lightning.seed_everything(0)
    data = CWRUDataModule(args.root, channels=["DE", "FE"], features="mhde")
    data.prepare_data()
    data.setup()
    model = Classifier(len(data.feature_names), len(data.classes))
    trainer = lightning.Trainer(
        max_epochs=args.epochs,
        devices=1,
        logger=TensorBoardLogger(args.logdir, name="cwru"),
        log_every_n_steps=1,
    )
    trainer.fit(model, data)
    return trainer.test(model, data)[0]


if __name__ == "__main__":
    main()
