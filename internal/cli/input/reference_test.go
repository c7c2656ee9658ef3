package input

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKubectlsSpellings(t *testing.T) {
	for kind, words := range map[string]string{
		"Pod":                   "po pod Pods",
		"Deployment":            "deploy deployment deployments Deployment deployment.apps deployments.v1.apps",
		"ReplicaSet":            "rs replicaset.apps",
		"ReplicationController": "rc replicationcontrollers",
		"StatefulSet":           "sts StatefulSet",
		"DaemonSet":             "ds daemonsets",
		"Job":                   "job jobs job.batch",
		"CronJob":               "cj cronjob cronjobs.batch",
		"":                      "shop svc jobs.volcano.sh deploy.batch",
	} {
		for word := range strings.FieldsSeq(words) {
			assert.Equal(t, kind, KindOf(word), word)
		}
	}
}

func TestParseReference(t *testing.T) {
	for arg, want := range map[string]Reference{
		"web": {Name: "web"}, "job": {Name: "job"}, "shop/web": {Namespace: "shop", Name: "web"},
		"deploy/web": {Kind: "Deployment", Name: "web"}, "sts/shop/db": {"StatefulSet", "shop", "db"},
	} {
		ref, err := ParseReference(arg, "")
		require.NoError(t, err)
		assert.Equal(t, want, ref)
	}
	ref, err := ParseReference("deploy/web", "shop")
	require.NoError(t, err)
	assert.Equal(t, "Deployment shop/web", ref.String())
	for _, arg := range []string{"", "deploy/", "/web", "a/b/c", "deploy//web", "deploy/other/web"} {
		_, err := ParseReference(arg, "shop")
		assert.Error(t, err, arg)
	}
}
