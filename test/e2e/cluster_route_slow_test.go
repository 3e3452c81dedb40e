//go:build slow

package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/image/imagetest"
)

func TestSlowClusterRouting(t *testing.T) {
	t.Parallel()
	c := startSpread(t)
	siteOnNode(t, c.Nodes[0]).createIn("west", "m").runWebApp(8080)
	runOnSpread(t, c, "Images", routeImages)
	runOnSpread(t, c, "Templates", routeTemplates)
	runOnSpread(t, c, "ADeadNode", routeAroundADeadNode)
}

func routeImages(t *testing.T, c spread) {
	s := c.front
	if fork := s.box("m").fork("copy"); fork.info().Node != "n3" {
		t.Errorf("the fork is on %s", fork.info().Node)
	}
	s.importVersion("app", "1")
	for _, region := range []string{"east", "west"} {
		s.createWith("app-"+region, client.MachineOptions{Image: "app", Region: region}).wantVersion("1")
	}
	file := s.box("app-west").export(client.ExportOptions{})
	imported, err := s.Client.ImportMachine(s.ctx(), bytes.NewReader(file), client.ImportMachineOptions{Name: "imported", Region: "east"})
	if err != nil || imported.Node != "n2" {
		t.Fatalf("got %+v, %v", imported, err)
	}
	s.box("imported").wantVersion("1")
	roundTrip(t, s.box("m"), 64<<20)
	s.box("m").sh("rm dir/file")
	if images, err := s.Client.Images(s.ctx()); err != nil || images[0].Digest == "" || len(images[len(images)-1].Machines) != 3 {
		t.Errorf("the images are %+v, %v", images, err)
	}
}

func routeTemplates(t *testing.T, c spread) {
	k, nobody := c.front.keyHolder("default", client.RoleMember, client.TokenLimits{}), c.east.visitor(t, nil)
	b := k.requestBuild("web")
	url := b.uploadURL("abc", false)
	nobody.send(nobody.request(http.MethodPut, url, bytes.NewReader(imagetest.Tar(t, imagetest.File("note", "sent")))), http.StatusOK)
	b.by = c.east.keyHolder("default", client.RoleMember, client.TokenLimits{})
	b.uploadURL("abc", true)
	b.start(`{"type": "COPY", "args": ["note", "/srv/", "", ""], "filesHash": "abc"}, `+runStep("cat /srv/note"), http.StatusAccepted)
	b.by = k
	b.awaitStatus(buildReady, `"message":"sent"`)
	for _, region := range []string{"east", "west"} {
		web := c.front.createWith("web-"+region, client.MachineOptions{Image: "web", Region: region})
		web.want("cat /srv/note", "sent")
		must(t, web.Destroy(web.ctx()))
	}
	k.ask("DELETE /templates/"+b.TemplateID, "", http.StatusNoContent)
}

func routeAroundADeadNode(t *testing.T, c spread) {
	s := c.front.as(c.front.Token, client.WithReconnectTimeout(patience))
	m, stranger, outsider := s.box("m"), s.visitor(t, nil), s.limited(client.TokenLimits{Prefix: "ci-"})
	address, share := m.info().URL, m.share(client.ShareOptions{Duration: patience * 10})
	attached := m.shell("echo ready; until test -e go-on; do sleep 0.1; done; echo done")
	output := follow(t, attached)

	c.Nodes[2].Kill() // its lease runs on
	await(t, "m to be unreachable", func() bool { return m.info().State == client.Unreachable })
	s.refusal(http.StatusServiceUnavailable, "the node n3 has been unreachable since 20")(nil, m.shell("true").Run())
	s.wantPrinted(0, "n3, unreachable since", "info", "m")
	machines, err := s.Client.ListMachines(s.ctx(), client.ListOptions{})
	must(t, err)
	for _, listed := range machines {
		if down := listed.Node == "n3"; down != (listed.State == client.Unreachable) || down == listed.UnreachableSince.IsZero() {
			t.Errorf("the list has %+v", listed)
		}
	}
	for _, token := range []string{s.Token, s.limited(client.TokenLimits{Prefix: "m"}).Token} {
		var list struct {
			Sprites []struct{ Status string }
			Org     struct{ Cold int }
		}
		must(t, json.Unmarshal([]byte(stranger.withToken(token).get(s.URL+"/v1/sprites", http.StatusOK).text()), &list))
		cold := 0
		for _, listed := range list.Sprites {
			if listed.Status == "cold" {
				cold++
			}
		}
		if cold == 0 || list.Org.Cold != cold {
			t.Errorf("the counts differ from the machines: %+v", list)
		}
	}
	if got := s.usage().UnreachableNodes; !slices.Equal(got, []string{"n3"}) {
		t.Errorf("the space leaves out %q", got)
	}

	// Those who could not see the machine learn nothing from its node's death.
	stranger.get(s.URL+"/v1/sprites/m/exec", http.StatusUnauthorized)
	s.refusal(http.StatusNotFound, "no machine")(outsider.box("m").Wake(s.ctx()))
	if got, want := stranger.get(address, http.StatusUnauthorized).text(), stranger.get(strings.Replace(address, "//m.", "//ghost.", 1), http.StatusUnauthorized).text(); got != want {
		t.Errorf("a stranger is told %q, and of no machine %q", got, want)
	}
	if text := stranger.get(share.Link, http.StatusServiceUnavailable).text(); strings.Contains(text, "n3") {
		t.Errorf("a visitor is told %q", text)
	}
	stranger.withToken(s.Token).get(address, http.StatusServiceUnavailable).has("the node n3")

	s.refusal(http.StatusServiceUnavailable, `no node in the region "west" fits, since each is unreachable`)(
		s.Client.CreateMachine(s.ctx(), "late", client.MachineOptions{Region: "west"}))
	if node := s.create("late").info().Node; node != "n2" {
		t.Errorf("a new machine is on %s", node)
	}

	must(t, c.Nodes[2].Start())
	m.awaitState(client.Running)
	m.sh("touch go-on")
	if rest, err := io.ReadAll(output); err != nil || string(rest) != "done\n" || attached.Wait() != nil {
		t.Errorf("the attached command went on with %q, %v", rest, err)
	}
}
