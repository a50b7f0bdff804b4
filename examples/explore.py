"""From a Zeek log to a model of your own, with zat and pandas. Usage: explore.py CONN_LOG"""

import sys

from zat.log_to_dataframe import LogToDataFrame

import botsieve

# Filter as you like in pandas, and score what is left.
frame = LogToDataFrame().create_dataframe(sys.argv[1])
result = botsieve.score(frame[frame["proto"] == "tcp"])
for alert in result.alerts:
    print(alert["severity"], alert["host"], "calls", alert["peers"][0]["ip"])

# Look at the numbers that the detectors see.
flows = botsieve.read_flows(frame, features="behaviour").to_pandas()
peers = {peer["ip"] for alert in result.alerts for peer in alert["peers"]}
flows["label"] = flows["dst_ip"].isin(peers).map({True: "bot", False: "benign"})
print(flows.groupby("label")[["gap_jitter", "peer_hosts"]].median().round(2))

# These labels are botsieve's own findings, so the figure says only that they can be learned.
report = botsieve.evaluate(flows, recipe="xgboost", label="label", split="time")
print(f"macro F1 on the latest flows: {report['macro_f1']:.2f}")
