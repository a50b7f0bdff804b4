"""The built-in samplers."""

from botsieve import Component

COMPONENTS = [
    Component("sampler", name, f"{__name__}.{target}", summary)
    for name, target, summary in [
        ("oversample", "classic:Oversample", "Repeats random rows of the small classes"),
        ("undersample", "classic:Undersample", "Drops random rows of the large classes"),
        ("tomek", "classic:Tomek", "Drops the largest class's rows that are in Tomek links"),
        ("smote", "classic:Smote", "New rows between neighbours of a small class"),
        ("smote-tomek", "classic:SmoteTomek", "SMOTE, then drops both rows of each Tomek link"),
        ("borderline-smote", "classic:BorderlineSmote", "SMOTE from the rows on a class's border"),
        ("t-rbsmote", "trbsmote:TRBSmote", "Tomek links, then recursive Borderline-SMOTE"),
    ]
] + [
    Component(
        "sampler",
        "gan",
        f"{__name__}.gan:GAN",
        "New rows from a GAN for each small class",
        "neural",
        fit_only=True,
    ),
]
