apiVersion: v2
name: scalefme
description: Runs a scalefme command on a Dask cluster of its own
type: application
version: 0.3.0
kubeVersion: ">=1.31.0-0"
