"""Tiny networks with random weights, which stand in for pretrained ones."""

_LAYERS = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2}
_DINO = _LAYERS | {"patch_size": 4, "image_size": 16, "initializer_range": 0.2}
_VIT = _DINO | {"intermediate_size": 12}
_STAGES = {"hidden_sizes": [8, 8, 12, 12], "depths": [1, 1, 1, 1]}
_SWIN = {"embed_dim": 6, "depths": [2, 2], "num_heads": [1, 2], "window_size": 4, "image_size": 64}
_PYRAMID = _STAGES | {"num_attention_heads": [1, 1, 2, 2]}

# Each model type, with its settings and the stride that follows from them.
_IN_PATCHES = {
    "dinov2": (_DINO | {"mlp_ratio": 1}, 4),
    "dinov2_with_registers": (_DINO | {"patch_size": 14, "image_size": 56}, 14),
    "dinov3_vit": (_VIT | {"hidden_size": 16, "num_register_tokens": 4}, 4),
    "dinov3_convnext": (_STAGES, 32),
    "vit": (_VIT, 4),
    "vit_msn": (_VIT, 4),
    "deit": (_VIT, 4),
    "beit": (_VIT, 4),
    "data2vec-vision": (_VIT, 4),
    "ijepa": (_VIT, 4),
    "clip_vision_model": (_VIT, 4),
    "chinese_clip_vision_model": (_VIT, 4),
    "siglip_vision_model": (_VIT, 4),
    "vitdet": (_DINO | {"pretrain_image_size": 16}, 4),
    "swin": (_SWIN, 8),
    "swinv2": (_SWIN, 8),
    "donut-swin": (_SWIN, 8),
    "focalnet": (_STAGES | {"embed_dim": 4, "hidden_sizes": [4, 8, 16, 32]}, 32),
    "convnext": (_STAGES, 32),
    "convnextv2": (_STAGES, 32),
}
# Their kernels overlap, so a spot reaches the next cell as much as the one that it lies in.
OVERLAPPING = {
    "hiera": ({"embed_dim": 4, "depths": [1, 1, 1, 1], "num_heads": [1, 1, 1, 1]}, 32),
    "segformer": (_PYRAMID, 32),
    "glpn": (_PYRAMID, 32),
    "pvt_v2": (_PYRAMID, 32),
    "cvt": ({"embed_dim": [4, 8, 12], "depth": [1, 2, 3], "num_heads": [1, 1, 2]}, 16),
    "poolformer": (_STAGES, 32),
    "swiftformer": ({"embed_dims": [8, 8, 12, 12], "depths": [1, 1, 1, 1]}, 32),
    "resnet": (
        {"embedding_size": 4, "hidden_sizes": [8, 12], "depths": [1, 1], "layer_type": "basic"},
        8,
    ),
    "regnet": (_STAGES | {"embedding_size": 4, "groups_width": 4}, 32),
    "bit": (_STAGES | {"embedding_size": 8, "hidden_sizes": [32] * 4, "num_groups": 1}, 32),
    "efficientnet": ({"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128}, 32),
    "mobilenet_v1": ({"depth_multiplier": 0.1}, 32),
    "mobilenet_v2": ({"depth_multiplier": 0.1}, 32),
    "mobilevit": ({"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [8] * 7}, 32),
    "mobilevitv2": ({"width_multiplier": 0.125}, 32),
}
ACCEPTED = _IN_PATCHES | OVERLAPPING
# Each with its settings and the cause.
REFUSED = {
    "yolos": (_VIT | {"image_size": [16, 16]}, "its features do not move with it"),
    "vit_mae": (_VIT, "its features do not move with it"),
    "levit": ({"hidden_sizes": [16, 32, 48], "depths": [1, 1, 1]}, "fails on an image of"),
    "pvt": (_PYRAMID, "fails on an image of 224 x 320"),
    "sam_vision_model": (_DINO | {"mlp_dim": 12}, "fails on an image of"),
    "videomae": (_VIT, "fails on an image of"),
    "bert": (_VIT | {"vocab_size": 9}, "BertModel, not for images"),
}


def save_backbone(folder, kind="dinov2", seed=0, **changes):
    import torch
    import transformers

    torch.manual_seed(seed)
    settings, _ = (ACCEPTED | REFUSED)[kind]
    configuration = transformers.AutoConfig.for_model(kind, **settings | changes)
    network = transformers.AutoModel.from_config(configuration)
    # Random layers can drown a cell in its neighbours, so we weaken those that mix them.
    for name, weights in network.state_dict().items():
        if kind == "swinv2" and name.endswith("layernorm_before.weight"):
            weights *= 0.1
        if kind.startswith(("mobile", "efficient")) and weights.ndim == 4 and weights.shape[3] > 1:
            middle = weights.shape[3] // 2
            weights[..., middle, middle] *= 5
        if kind == "mobilevit" and "attention" in name:
            weights *= 0.1
    # Without true statistics in its batch norms, a deep network's features vanish.
    norms = [layer for layer in network.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    if norms:
        for layer in norms:
            layer.reset_parameters()
            layer.momentum = 1
        with torch.no_grad():
            network.train()(torch.randn(2, 3, 224, 224))
    network.save_pretrained(folder)
    return folder
