# Kubernetes with the KubeRay operator: a CPU head, and GPU workers that start when the run requests
# them. Set the image and the entrypoint; then `kubectl apply -f cluster/kuberay.yaml`.
# Read docs/cluster.md first.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: zoomsweep
spec:
  # The head's disk is deleted with the job, so `out` must be in an object store.
  entrypoint: >-
    python -m sweep compute=cluster compute.workers=4 dataset=cleveland
    out=s3://YOUR_BUCKET/runs/cleveland
  # If the head is lost, a new cluster runs the same entrypoint, which resumes the run.
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 120}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}  # It runs the search and writes the report, and trains nothing.
      template:
        metadata:
          annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
        spec:
          containers:
            - name: ray-head
              image: &image registry.example.com/zoomsweep
              # AWS_ACCESS_KEY_ID and the like. Not needed if the pod has a role.
              envFrom:
                - secretRef: {name: zoomsweep-s3, optional: true}
              resources:
                requests: {cpu: 2, memory: 8Gi}
                limits: {memory: 8Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            # On SIGTERM, Ray drains the node for 30 seconds before it exits.
            terminationGracePeriodSeconds: 45
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: *image
                resources:
                  limits: {cpu: 3, memory: 12Gi, nvidia.com/gpu: 1}
