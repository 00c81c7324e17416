# Job needs no operator. DaskJob, and the long-lived DaskCluster, need that of dask-kubernetes.
kind: Job

# Built from deploy/image/Dockerfile.
image: ""
imagePullSecrets: []

# Any scalefme command, such as [fit, fme, s3://bucket/data.zarr, -o, s3://bucket/result.zarr].
args: [demo]
# Shared scratch space: an s3:// URL, or a path under /data. A restarted Job resumes from it.
workdir: ""
# A ReadWriteMany PersistentVolumeClaim, which every Pod mounts at /data.
volumeClaim: ""
s3:
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  secret: ""
  # For a store other than Amazon's.
  endpoint: ""
  region: ""

# Each is both request and limit, with memory in Mi or Gi. A worker runs one thread for each whole CPU.
workers:
  replicas: 2
  cpu: 2
  memory: 8Gi
scheduler:
  cpu: 1
  memory: 2Gi
job:
  cpu: 1
  memory: 4Gi
  # After a crash or a lost scheduler. Evictions do not count, and a mistake is never retried.
  retries: 3
  # For the Pod to start, then for the scheduler, and then for the workers.
  waitSeconds: 600
# DaskCluster only, in place of workers.replicas.
autoscaler:
  minimum: 1
  maximum: 8

tls:
  enabled: true
  # A Secret with ca.crt, tls.crt and tls.key. By default the chart makes one.
  secret: ""
networkPolicy:
  enabled: true
  # NetworkPolicy peers that may also reach the scheduler, such as your notebooks.
  clients: []
  # Where the operator runs, if not here. Its autoscaler asks the scheduler over HTTP.
  operatorNamespace: ""

# For access to S3 through a cloud role.
serviceAccount: ""
nodeSelector: {}
tolerations: []
