apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: default-scheduler
  pluginConfig: [{name: PodDensity, args: {maxPods: 2}}]
- schedulerName: batch
  plugins: {multiPoint: {disabled: [{name: PodDensity}]}}
  pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}]
extenders:
- managedResources: [{name: example.com/unlisted, ignoredByScheduler: true}, {name: example.com/listed, ignoredByScheduler: true}]
