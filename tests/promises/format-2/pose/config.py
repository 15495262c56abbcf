# The model has 2 branches on one backbone, so it is not stock and needs mmikl.
default_scope = 'mmpose'
dataset_type = 'CocoDataset'
data_mode = 'topdown'
codec = dict(type='UDPHeatmap', input_size=(64, 64), heatmap_size=(16, 16), sigma=2)
model = dict(
    type='mmikl.BranchedPoseEstimator',
    data_preprocessor=dict(
        type='PoseDataPreprocessor',
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
    ),
    backbone=dict(
        type='ResNet',
        depth=18,
        stem_channels=4,
        base_channels=4,
        num_stages=3,
        out_indices=(2,),
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
    ),
    branches=[
        dict(
            type='TopdownPoseEstimator',
            head=dict(
                type='HeatmapHead',
                out_channels=7,
                in_channels=16,
                deconv_out_channels=(8, 8),
                deconv_kernel_sizes=(4, 4),
                decoder=dict(type='UDPHeatmap', input_size=(64, 64), heatmap_size=(16, 16), sigma=2),
                loss=dict(type='KeypointMSELoss', use_target_weight=True),
            ),
            test_cfg=dict(flip_test=True),
        ),
        dict(
            type='TopdownPoseEstimator',
            head=dict(
                type='HeatmapHead',
                out_channels=11,
                in_channels=16,
                deconv_out_channels=(72, 72),
                deconv_kernel_sizes=(4, 4),
                decoder=dict(type='UDPHeatmap', input_size=(64, 64), heatmap_size=(16, 16), sigma=2),
                loss=dict(type='KeypointMSELoss', use_target_weight=True),
            ),
            test_cfg=dict(flip_test=False),
        ),
    ],
)
train_dataloader = dict(
    batch_size=16,
    sampler=dict(type='DefaultSampler', shuffle=True),
    dataset=dict(
        type='CocoDataset',
        data_mode='topdown',
        data_prefix=dict(img='images/'),
        metainfo=dict(
            dataset_name='mmikl',
            keypoint_info={
                0: dict(name='head', id=0, color=[255, 38, 38], swap=''),
                1: dict(name='neck', id=1, color=[38, 255, 101], swap=''),
                2: dict(name='left_elbow', id=2, color=[165, 38, 255], swap='right_elbow'),
                3: dict(name='right_elbow', id=3, color=[255, 228, 38], swap='left_elbow'),
                4: dict(name='left_hand', id=4, color=[38, 219, 255], swap='right_hand'),
                5: dict(name='right_hand', id=5, color=[255, 38, 156], swap='left_hand'),
                6: dict(name='pelvis', id=6, color=[92, 255, 38], swap=''),
                7: dict(name='left_knee', id=7, color=[47, 38, 255], swap='right_knee'),
                8: dict(name='right_knee', id=8, color=[255, 111, 38], swap='left_knee'),
                9: dict(name='left_foot', id=9, color=[38, 255, 174], swap='right_foot'),
                10: dict(name='right_foot', id=10, color=[237, 38, 255], swap='left_foot'),
            },
            skeleton_info={
                0: dict(link=('neck', 'pelvis'), id=0, color=[92, 255, 38]),
                1: dict(link=('neck', 'head'), id=1, color=[38, 255, 101]),
                2: dict(link=('neck', 'left_elbow'), id=2, color=[165, 38, 255]),
                3: dict(link=('left_elbow', 'left_hand'), id=3, color=[38, 219, 255]),
                4: dict(link=('neck', 'right_elbow'), id=4, color=[255, 228, 38]),
                5: dict(link=('right_elbow', 'right_hand'), id=5, color=[255, 38, 156]),
                6: dict(link=('left_knee', 'left_foot'), id=6, color=[38, 255, 174]),
                7: dict(link=('right_knee', 'right_foot'), id=7, color=[237, 38, 255]),
            },
            joint_weights=[1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0],
            sigmas=[0.05, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05],
        ),
        ann_file='train.json',
        pipeline=[
            dict(type='LoadImage'),
            dict(type='GetBBoxCenterScale', padding=1.0),
            dict(
                type='RandomBBoxTransform',
                shift_factor=0.04,
                shift_prob=1.0,
                scale_factor=(0.9, 1.1),
                rotate_factor=10.0,
                rotate_prob=1.0,
            ),
            dict(type='TopdownAffine', input_size=(64, 64), use_udp=True),
            dict(
                type='GenerateTarget',
                encoder=dict(type='UDPHeatmap', input_size=(64, 64), heatmap_size=(16, 16), sigma=2),
            ),
            dict(type='PackPoseInputs'),
        ],
    ),
)
train_cfg = dict(by_epoch=True, max_epochs=20)
optim_wrapper = dict(optimizer=dict(type='Adam', lr=0.0005))
test_dataloader = dict(
    batch_size=16,
    sampler=dict(type='DefaultSampler', shuffle=False, round_up=False),
    dataset=dict(
        type='CocoDataset',
        data_mode='topdown',
        data_prefix=dict(img='images/'),
        metainfo=dict(
            dataset_name='mmikl',
            keypoint_info={
                0: dict(name='head', id=0, color=[255, 38, 38], swap=''),
                1: dict(name='neck', id=1, color=[38, 255, 101], swap=''),
                2: dict(name='left_elbow', id=2, color=[165, 38, 255], swap='right_elbow'),
                3: dict(name='right_elbow', id=3, color=[255, 228, 38], swap='left_elbow'),
                4: dict(name='left_hand', id=4, color=[38, 219, 255], swap='right_hand'),
                5: dict(name='right_hand', id=5, color=[255, 38, 156], swap='left_hand'),
                6: dict(name='pelvis', id=6, color=[92, 255, 38], swap=''),
                7: dict(name='left_knee', id=7, color=[47, 38, 255], swap='right_knee'),
                8: dict(name='right_knee', id=8, color=[255, 111, 38], swap='left_knee'),
                9: dict(name='left_foot', id=9, color=[38, 255, 174], swap='right_foot'),
                10: dict(name='right_foot', id=10, color=[237, 38, 255], swap='left_foot'),
            },
            skeleton_info={
                0: dict(link=('neck', 'pelvis'), id=0, color=[92, 255, 38]),
                1: dict(link=('neck', 'head'), id=1, color=[38, 255, 101]),
                2: dict(link=('neck', 'left_elbow'), id=2, color=[165, 38, 255]),
                3: dict(link=('left_elbow', 'left_hand'), id=3, color=[38, 219, 255]),
                4: dict(link=('neck', 'right_elbow'), id=4, color=[255, 228, 38]),
                5: dict(link=('right_elbow', 'right_hand'), id=5, color=[255, 38, 156]),
                6: dict(link=('left_knee', 'left_foot'), id=6, color=[38, 255, 174]),
                7: dict(link=('right_knee', 'right_foot'), id=7, color=[237, 38, 255]),
            },
            joint_weights=[1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0],
            sigmas=[0.05, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05],
        ),
        ann_file='test.json',
        pipeline=[
            dict(type='LoadImage'),
            dict(type='GetBBoxCenterScale', padding=1.0),
            dict(type='TopdownAffine', input_size=(64, 64), use_udp=True),
            dict(type='PackPoseInputs'),
        ],
        test_mode=True,
    ),
)
test_cfg = dict()
test_evaluator = dict(type='CocoMetric')
default_hooks = dict(visualization=dict(type='PoseVisualizationHook', enable=False))
visualizer = dict(type='PoseLocalVisualizer', vis_backends=[dict(type='LocalVisBackend')], name='visualizer')
