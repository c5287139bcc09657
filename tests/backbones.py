"""Tiny networks with random weights, which stand in for pretrained ones."""

KINDS = ("dinov2", "vit", "resnet")


def save_backbone(folder, kind="dinov2", seed=0):
    import torch
    import transformers

    torch.manual_seed(seed)
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"patch_size": 4, "image_size": 16, "initializer_range": 0.2}
    configuration = {
        "dinov2": lambda: transformers.Dinov2Config(mlp_ratio=1, **sizes),
        "vit": lambda: transformers.ViTConfig(intermediate_size=12, **sizes),
        "resnet": lambda: transformers.ResNetConfig(
            embedding_size=4, hidden_sizes=[8, 12], depths=[1, 1], layer_type="basic"
        ),
        "text": lambda: transformers.BertConfig(vocab_size=9, intermediate_size=12, **sizes),
    }[kind]()
    transformers.AutoModel.from_config(configuration).save_pretrained(folder)
    return folder
