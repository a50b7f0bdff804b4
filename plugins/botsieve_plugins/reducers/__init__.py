"""The built-in reducers, among them the fillers and scalers."""

from botsieve import Component

COMPONENTS = [
    Component("reducer", name, f"{__name__}.{target}", summary)
    for name, target, summary in [
        ("fill", "cleaning:Fill", "Fills unknown values with the mean, and infinite ones with -1"),
        ("log", "cleaning:Log", "Logarithms, which tame long tails"),
        ("minmax", "cleaning:MinMax", "Scales each feature to run from 0 to 1"),
        ("zscore", "cleaning:ZScore", "Scales each feature to mean 0 and deviation 1"),
        ("drop-missing", "selection:DropMissing", "Drops features that are mostly unknown"),
        ("variance-pearson", "selection:VariancePearson", "Drops flat, idle and repeated features"),
        ("cfs", "cfs:CFS", "Keeps features that tell the class and not each other"),
        ("pca", "pca:PCA", "Principal components"),
        ("kernel-pca", "pca:KernelPCA", "Principal components under an RBF kernel"),
    ]
] + [
    Component("reducer", name, f"{__name__}.{target}", summary, "neural", fit_only=True)
    for name, target, summary in [
        ("ae", "autoencoder:Autoencoder", "The code of a dense autoencoder"),
        ("lstm-ae", "lstm:LSTMAutoencoder", "The code of an LSTM over a host's last flows"),
    ]
]
