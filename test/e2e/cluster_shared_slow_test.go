//go:build slow

package e2e

import (
	"bufio"
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSlowAnOrganizationIsOneOnAllNodes(t *testing.T) {
	c := roosttest.StartCluster(t, roosttest.ClusterOptions{Nodes: []roosttest.NodeOptions{{}, {}}})
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	through := func(node int, token string) *client.Client {
		made, err := client.New(c.Nodes[node].URL, token, client.WithHTTPClient(c.Nodes[node].HTTP), client.WithOrg("acme"))
		must(t, err)
		return made
	}
	operator := c.Nodes[0].Client
	must(t, errorOf(operator.CreateOrganization(ctx, "acme")))
	one, two := through(0, c.Nodes[0].Token), through(1, c.Nodes[1].Token)
	must(t, errorOf(one.SetLimits(ctx, client.LimitChange{Running: limitOf(1), Warm: limitOf(1)})))
	await(t, "the limits on the other node", func() bool {
		standing, err := two.Limits(ctx)
		return err == nil && standing.Limits.Running != nil
	})

	// Names and places are the cluster's.
	a, b := one.Machine("a"), two.Machine("b")
	must(t, errorOf(one.CreateMachine(ctx, "a", client.MachineOptions{})))
	wantLimitMet(t, "concurrent_sprite_limit_exceeded", "create", errorOf(two.CreateMachine(ctx, "b", client.MachineOptions{})))
	wantLimitMet(t, "concurrent_sprite_limit_exceeded", "build", errorOf(two.BuildImage(ctx, "built", []byte("FROM base\nRUN true\n"), client.BuildOptions{})))
	must(t, errorOf(a.Pause(ctx)))
	if _, err := two.CreateMachine(ctx, "a", client.MachineOptions{}); !errors.Is(err, client.ErrConflict) {
		t.Errorf("a name that is taken gave %v", err)
	}
	must(t, errorOf(two.CreateMachine(ctx, "b", client.MachineOptions{})))
	wantLimitMet(t, "concurrent_sprite_limit_exceeded", "wake", errorOf(a.Wake(ctx)))
	must(t, errorOf(b.Pause(ctx)))
	await(t, "the longest-paused machine to hibernate", func() bool {
		info, err := a.Info(ctx)
		return err == nil && info.State == "hibernated"
	})

	// A revocation through one node ends a command that came through the other.
	token, err := one.CreateToken(ctx, "ci", client.TokenOptions{})
	must(t, err)
	ci := through(1, token.Secret)
	await(t, "the token on the other node", func() bool { return errorOf(ci.WhoAmI(ctx)) == nil })
	cmd := ci.Machine("b").Command(ctx, "sh", "-c", "echo here; sleep 1000")
	out, err := cmd.StdoutPipe()
	must(t, errors.Join(err, cmd.Start()))
	must(t, errorOf(bufio.NewReader(out).ReadString('\n')))
	must(t, one.RevokeToken(ctx, token.ID))
	if err := cmd.Wait(); err == nil || ctx.Err() != nil {
		t.Errorf("the command of a revoked token gave %v", err)
	}

	// One node's stream and report have the other's machine.
	var last int64
	for e, err := range one.Events(ctx, client.EventOptions{After: new(int64(0)), Follow: true}) {
		if must(t, err); e.ID != last+1 {
			t.Fatalf("event %d follows %d", e.ID, last)
		}
		if last = e.ID; e.Type == "machine.hibernated" {
			must(t, a.Destroy(ctx))
			if err := operator.DeleteOrganization(ctx, "acme"); !errors.Is(err, client.ErrConflict) {
				t.Fatalf("deleting an organization with a machine gave %v", err)
			}
			must(t, b.Destroy(ctx))
		} else if e.Type == "machine.destroyed" && e.Machine == "b" {
			break
		}
	}
	await(t, "both machines in the report", func() bool {
		report, err := one.UsageReport(ctx, client.ReportOptions{})
		return err == nil && slices.EqualFunc(report.Lines, []string{"a", "b"}, func(l client.UsageLine, name string) bool {
			return l.Name == name && l.RunningSeconds > 0
		})
	})

	// A namesake inherits nothing on either node.
	must(t, errors.Join(operator.DeleteOrganization(ctx, "acme"), errorOf(operator.CreateOrganization(ctx, "acme"))))
	await(t, "the other node to forget the limits", func() bool {
		standing, err := two.Limits(ctx)
		return err == nil && standing.Limits.Running == nil
	})
}
