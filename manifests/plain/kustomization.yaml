# The chart with its defaults, for `kubectl apply -k`. See docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- scheduler.yaml
# Remove this one before Kubernetes 1.36, which has no MutatingAdmissionPolicy v1.
- admission.yaml
images:
# No image is published: build one, and name it here.
- {name: evenkeel, newName: evenkeel, newTag: dev}
