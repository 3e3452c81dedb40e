//go:build slow

package e2e

import (
	"slices"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/roostvm/roost/client"
)

func TestSlowConsoleMachines(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		c := s.openConsole(s.Token)
		c.sees("No machines yet")
		c.look("machines-empty")

		c.click("New machine")
		c.fill("name", "Web!")
		c.press(kb.Enter)
		c.until("the refusal", `document.querySelector("dialog [role=alert]")?.innerText && document.querySelector("[name=name]").value === "Web!"`)
		c.click("Size, isolation and labels")
		c.fill("memory", "512M")
		c.fill("labels", "team-a, preview")
		c.look("machines-new")
		c.fill("name", "web")
		c.click("Create")
		c.sees("Created web.", "Running", "512 MiB of memory", "team-a")

		web := s.box("web")
		web.hibernate()
		c.sees("Hibernated") // without being loaded again
		c.click("Wake")
		web.awaitState(client.Running)
		c.click("Fork")
		c.fill("names", "try-a try-b")
		c.press(kb.Enter)
		c.sees("Forked web into 2 copies.", "1–3 of 3")
		s.box("try-a").pause()
		s.create("api").stop()
		c.sees("Paused 1", "Stopped 1")
		c.click("Actions for web")
		c.look("machines")
		c.click("Stop")
		c.sees("Stop web?")
		c.click("Cancel")
		c.until("the dialog to close", `!document.querySelector("dialog[open]")`)

		c.pressShortcut("/")
		c.press("try")
		c.sees("1–2 of 2")
		s.box("try-b").hibernate()
		c.sees("Hibernated 1")
		c.press("-b") // the field has kept the focus and its text
		c.sees("1–1 of 1")
		c.click("Actions for try-b")
		c.click("Destroy")
		c.fill("confirm", "try")
		c.press(kb.Enter)
		c.sees("Type the machine's name")
		c.press("-b" + kb.Enter)
		c.sees("Destroyed try-b.", "1–3 of 3")
		if names := s.names(); !slices.Equal(names, []string{"api", "try-a", "web"}) || web.info().State == client.Stopped {
			t.Errorf("the machines are %v, and web is %s", names, web.info().State)
		}

		c.click("web")
		c.sees("Notable events")
		c.look("overview")
		must(t, web.Destroy(s.ctx()))
		c.sees("Not found")
		c.look("not-found")
		c.click("Sign out")
		c.sees("Sign in")
	})
}

func TestSlowConsolePortsAndEgress(t *testing.T) {
	t.Parallel()
	s, _ := newEgressSite(t, "gvisor")
	web, c := s.create("web"), s.openConsole(s.Token)
	c.open("machines/web/ports", "Nothing in the machine listens")
	c.look("ports-empty")
	web.runWebApp(8080)
	c.click("Look again")
	c.click("Share")
	c.click("Create")
	c.sees("8080-web.localhost", "roost_share=")
	c.look("ports-link")
	c.press(kb.Escape)
	c.until("the secret to go", `!document.body.innerHTML.includes("roost_share=")`)
	c.click("Publish")
	c.fill("port", "8080")
	c.press(kb.Enter)
	c.sees("leads to port 8080")
	c.click("Change access")
	c.click("Public")
	c.click("Save")
	c.sees("Who opens the URL: Public.")
	c.look("ports")

	c.click("Egress")
	c.sees("Nothing is filtered")
	c.look("egress-empty")
	c.click("Add a rule")
	c.fill("target", "defaults a.test")
	c.press(kb.Enter)
	c.sees("Changed the policy.")
	web.want("curl -s --max-time 60 a.test; curl -s --max-time 60 c.test || true", "a.test")
	c.sees("c.test") // without being loaded again
	c.look("egress")
	c.click("Allow this")
	c.sees("Allow c.test?")
	c.click("Allow this")
	c.sees("Now allowed")
	web.want("curl -s --max-time 60 c.test", "c.test")
}
