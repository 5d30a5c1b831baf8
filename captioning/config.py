"""The default settings: the report's ResNet + LSTM model on COCO."""

from ml_collections import ConfigDict

from common.config import add_training, base_config, optimizer_config


def default_config() -> ConfigDict:
    config = base_config("captioning", source="coco")
    add_training(config, batch_size=128, epochs=10, name="rmsprop", learning_rate=1e-3)
    # At the report's constant learning rate, the raw weights' CIDEr swings widely from epoch to epoch.
    config.average_decay = 0.995
    config.label_smoothing = 0.0
    config.init_from = ""  # an earlier run to fine-tune
    config.no_repeat_ngram = 0  # a caption never has a phrase of this many words twice; 0 allows it

    config.data.coco_splits = "report"  # or "karpathy"
    config.data.demo_scenes = 320  # training scenes of the `demo` source
    config.data.min_count = 5  # rarer words are unknown
    config.data.max_words = 20
    config.data.captions_per_picture = (
        0  # above 0, batches are of pictures, with up to this many captions each
    )
    config.data.buckets = 4  # batches are padded to this many different lengths

    config.encoder = {
        "name": "resnet50",
        "weights": "",  # a hub name or a safetensors file; empty for the encoder's usual weights
        "revision": "",  # of the hub's repository; a run records the one that it used
        "grid": 0,  # regions along each side, for spatial attention
        "views": 2,  # random crops and flips of each training picture; 0 for the plain picture
        "view_seed": 0,
        "cache": True,  # False: a fresh crop through the encoder at every step, as in the report
        "train": False,  # True: the encoder learns too, which bypasses the cache
        "learning_rate": 1e-5,
    }
    config.model = {
        "cell": "lstm",  # or "gru"
        "attention": "none",  # or "channel" (the report's), or "spatial"
        "image": "first_input",  # or "every_step"
        "embedding": 256,
        "hidden": 512,
        "dropout": 0.0,
        "tie_embeddings": False,
    }
    config.self_critical = {  # a second phase, which maximises CIDEr-D
        "epochs": 0.0,
        "batch_size": 32,  # pictures
        "samples": 5,  # captions for each picture
        "optimizer": optimizer_config(learning_rate=5e-5, schedule="linear", warmup=0.05, clip_norm=1.0),
    }
    return config.lock()


def region_attention_config() -> ConfigDict:
    """The recipe beyond the report: attention over regions, regularisation, and a self-critical phase."""
    config = default_config()
    config.encoder.grid = 5
    config.model.update(
        cell="gru", attention="spatial", image="every_step", hidden=384, dropout=0.3, tie_embeddings=True
    )
    config.label_smoothing = 0.1
    config.epochs = 7
    config.optimizer.update(
        name="muon", learning_rate=3e-3, schedule="linear", weight_decay=0.1, clip_norm=1.0
    )
    config.average_decay = 0.0  # the schedule ends at zero, which settles the weights as well
    config.self_critical.epochs = 4
    return config
