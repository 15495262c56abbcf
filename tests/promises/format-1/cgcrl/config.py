default_scope = 'mmikl'
working_side = 64
model = dict(
    zoom=0.3333333333333333,
    spacing=None,
    type='mmikl.LandmarkAgent',
    environment=dict(
        type='mmikl.LandmarkEnvironment',
        strides=(6, 2),
        moves=(4, 1),
        crop=16,
        history=1,
        budget=10,
    ),
    network=dict(type='mmikl.CgMtQ', width=4, features=8),
    library=dict(type='mmikl.PromptLibrary', prompts=1),
    landmarks=[
        'head',
        'neck',
        'left_elbow',
        'right_elbow',
        'left_hand',
        'right_hand',
        'pelvis',
        'left_knee',
        'right_knee',
        'left_foot',
        'right_foot',
    ],
)
training = dict(memory=dict(type='mmikl.ReplayMemory'))
