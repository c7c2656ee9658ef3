package fastpath

import (
	"crypto/sha256"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"evenkeel.dev/evenkeel/internal/placement/nodeset"
)

// maxImageLists bounds a profile's memory. Each list takes a bit for each node and each score that occurs.
const maxImageLists = 1024

// images has ImageLocality's scores for the latest lists of images. They are no part of a shape, since
// nearly every workload would then have its own.
type images struct{ lists *lru.Cache }

func newImages() *images { return &images{lru.New(maxImageLists)} }

// imageList has the scores of the known nodes, as of version.
type imageList struct {
	version nodeset.Version
	known   nodeset.Set
	scores  nodeset.Groups
	// nodes is the size of the cluster, which every score depends on.
	nodes int
}

func (m *images) listOf(pod *v1.Pod) *imageList {
	var names []string
	for _, containers := range [][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			names = append(names, containers[i].Image)
		}
	}
	for i := range pod.Spec.Volumes {
		if image := pod.Spec.Volumes[i].Image; image != nil {
			names = append(names, image.Reference)
		}
	}
	id := sha256.Sum256([]byte(strings.Join(names, "\x00")))
	if list, ok := m.lists.Get(id); ok {
		return list.(*imageList)
	}
	list := &imageList{}
	m.lists.Add(id, list)
	return list
}

// imageScores asks the plugin about the candidates that it has not scored as they are now. The result has
// other nodes too, and the caller must not change it.
func (c *cycle) imageScores(candidates nodeset.Set) (nodeset.Groups, error) {
	list, size := c.images.listOf(c.pod), c.nodes.Len()
	if list.nodes != size {
		*list = imageList{known: nodeset.None(size), scores: nodeset.Groups{}, nodes: size}
	} else {
		changed := c.nodes.ChangedSince(list.version)
		list.known.Remove(changed)
		list.scores.Forget(changed, size)
	}
	list.version = c.nodes.Version()
	for position := range candidates.Without(list.known).Positions() {
		score, status := c.imageLocality.Score(c.ctx, c.state, c.pod, c.nodes.Infos()[position])
		if !status.IsSuccess() {
			return nil, status.AsError()
		}
		list.known.Put(position, true)
		list.scores.At(int(score), candidates).Put(position, true)
	}
	return list.scores, nil
}
