# A sweep on a cluster that KubeRay makes for it, and removes afterwards. Push the image of
# docker/Dockerfile, and fill in the lines marked EDIT. Then:
#   kubectl create configmap raycert-sweep --from-file=sweep.yaml --from-file=model.py
#   kubectl create secret generic raycert-storage --from-env-file=aws.env
#   kubectl apply -f jobs/kuberay.yaml
# The pods keep nothing: the sweep's output, weights and data are s3:// or gs:// URIs.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: raycert
spec:
  entrypoint: raycert submit /sweep/sweep.yaml --address auto
  backoffLimit: 3  # each retry gets a new cluster, and resumes from the stored votes
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # the head runs the driver and no workers
      template:
        spec:
          securityContext: &not-root
            runAsNonRoot: true
          containers:
            - name: head
              image: &image registry.example.com/raycert:0.1.0  # EDIT
              envFrom: &credentials
                - secretRef: {name: raycert-storage, optional: true}
              volumeMounts: &mounts
                - {name: sweep, mountPath: /sweep, readOnly: true}
              resources:
                limits: {cpu: "2", memory: 8Gi}
          volumes: &volumes
            - name: sweep
              configMap: {name: raycert-sweep}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 4  # EDIT
        minReplicas: 0
        maxReplicas: 1000
        rayStartParams: {}
        template:  # these pods may be pre-emptible
          spec:
            securityContext: *not-root
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                envFrom: *credentials  # workers only read: a read-only secret will do
                volumeMounts: *mounts
                resources:
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: 1}
            volumes: *volumes
