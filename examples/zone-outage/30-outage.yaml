# Zone c fails. Evenkeel moves both services into the placeholders' room. The stock scheduler goes on
# counting the empty zone for web, so a third of web stays pending.
apiVersion: v1
kind: Node
metadata:
  annotations:
    evenkeel.dev/selector: topology.kubernetes.io/zone=c
    evenkeel.dev/action: fail
