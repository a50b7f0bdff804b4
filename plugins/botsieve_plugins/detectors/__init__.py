"""The built-in detectors."""

from botsieve import Component

COMPONENTS = [
    Component("detector", name, f"{__name__}.{target}", summary)
    for name, target, summary in [
        ("beacon", "signs.beacon:Beacon", "Small, alike connections to one peer, on a beat"),
        ("failover", "signs.failover:Failover", "Dead peers, and a beat that moves between peers"),
        ("scan", "signs.scan:Scan", "Scanning, outward and inside, and guessing passwords"),
        ("spam", "signs.spam:Spam", "Mail to many servers, from a host that is none"),
        ("flood", "signs.flood:Flood", "Floods of connections or of unanswered packets"),
        ("p2p", "signs.p2p:PeerToPeer", "Peer-to-peer control"),
        ("long-lived", "signs.lasting:LongLived", "Thin connections that stay open for hours"),
        ("sequential", "sequential:Sequential", "A small engine for each attack, asked in turn"),
        ("xgboost", "xgboost:XGBoost", "Gradient-boosted trees"),
        ("gbdt", "gbdt:GBDT", "Boosted trees, each fitted on its own resampled rows"),
        ("tree", "cart:Tree", "A decision tree"),
        ("forest", "cart:RandomForest", "A random forest"),
        ("knn", "classic:NearestNeighbours", "The vote of the nearest training rows"),
        ("svm", "classic:SupportVectors", "A support vector machine"),
        ("logistic", "classic:Logistic", "Logistic regression"),
        ("naive-bayes", "classic:NaiveBayes", "Gaussian naive Bayes"),
    ]
] + [
    Component(
        "detector",
        "catboost",
        f"{__name__}.catboost:CatBoost",
        "Boosted symmetric trees",
        "catboost",
        fit_only=True,
    ),
]
