# Split MPII in five steps (Liang et al., CVPR 2025). The paper names the first group and draws the others at random.
_base_ = ["mmpose::body_2d_keypoint/topdown_heatmap/mpii/td-hm_hrnet-w32_8xb64-210e_mpii-256x256.py"]

protocol = dict(
    root="data/mpii",
    train=dict(labels="annotations/mpii_train.json", images="images"),
    test=dict(labels="annotations/mpii_val.json", images="images", head_boxes="annotations/mpii_gt_val.mat"),
    val=0.05,
    steps=[["upper_neck", "left_elbow", "right_wrist", "right_knee", "left_ankle"], 3, 3, 3, 2],
)

step = dict(
    method="kamp",
    method_options=dict(KANet=dict(template="mpii")),
    epochs=100,
    batch_size=32,
    batch_norm="update",
    optimizer=dict(type="SGD", lr=1e-2, momentum=0.9, weight_decay=1e-4),
    lr_drops=[0.8],
    # A step with half a left/right pair cannot keep the flip test, and losing it would count as forgetting.
    cfg_options={"model.test_cfg.flip_test": False},
)
