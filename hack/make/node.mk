# Tests on the kubelet's own code: docs/real-nodes.md.
.PHONY: test-node test-kubemark test-guest guest-files

NODE := bin/node
# The guest sees this folder as /opt/test.
SHARE := $(NODE)/share
NODE_TEST = EVENKEEL_CHECKOUT='$(CURDIR)' $(GO_TEST) -ldflags '-s -w' -tags node -count 1 -v ./test/node

# One after another, also under `make -j`: a guest needs a core to itself.
test-node:
	$(MAKE) test-kubemark
	$(MAKE) test-guest

test-kubemark: $(NODE)/kubemark
	$(NODE_TEST) -timeout 20m -run '^TestKubemark'

test-guest: guest-files
	$(NODE_TEST) -timeout 60m -run '^TestGuestWithKubeadm$$'

CONTROL_PLANE := kube-apiserver kube-controller-manager kube-scheduler
GUEST_IMAGES := $(patsubst %,$(SHARE)/images/%.tar,pause kube-scheduler sonobuoy)
NODE_PROGRAMS := $(addprefix $(SHARE)/bin/,kubelet kubeadm kubectl)

guest-files: $(NODE)/guest.img $(NODE_PROGRAMS) $(GUEST_IMAGES) $(addprefix $(NODE)/,etcd sonobuoy $(CONTROL_PLANE)) bin/helm
	$(MAKE) image DOCKER= PLATFORMS=linux/amd64 IMAGE=node.test/evenkeel:dev IMAGE_ARCHIVE=$(SHARE)/evenkeel.tar

$(NODE)/guest.img: test/node/guest/build.sh $(shell find test/node/guest/root -type f 2>/dev/null)
	test/node/guest/build.sh $@

KUBE_LDFLAGS := -s -w -X $(KUBE_STAMP).gitVersion=$(KUBE_VERSION) \
	-X $(KUBE_STAMP).gitMajor=$(word 1,$(KUBE_PARTS)) -X $(KUBE_STAMP).gitMinor=$(word 2,$(KUBE_PARTS))

$(NODE_PROGRAMS) $(addprefix $(NODE)/,kubemark $(CONTROL_PLANE)): hack/kubernetes/go.mod
	$(GO) -C hack/kubernetes build -ldflags '$(KUBE_LDFLAGS)' -o '$(CURDIR)/$@' k8s.io/kubernetes/cmd/$(@F)
	@touch $@

$(NODE)/sonobuoy: hack/sonobuoy/go.mod
	$(GO) -C hack/sonobuoy build -ldflags '-s -w' -o '$(CURDIR)/$@' github.com/vmware-tanzu/sonobuoy
	@touch $@

$(NODE)/etcd: go.mod
	$(GO) build -ldflags '-s -w' -o $@ go.etcd.io/etcd/server/v3
	@touch $@

$(NODE)/pause: test/node/pause/main.go
	$(GO) build -ldflags '-s -w' -o $@ ./test/node/pause

# Each image holds one program. kubeadm asks for Kubernetes' own by version.
$(SHARE)/images/%.tar: $(NODE)/% | bin/mkimage
	@mkdir -p $(@D)
	bin/mkimage files --tag node.test/$*:$(if $(filter kube-%,$*),$(KUBE_VERSION),dev) --output $@ --entrypoint /$* $<:/$*
