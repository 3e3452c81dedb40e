//go:build slow

package e2e

import (
	"slices"
	"testing"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// meddle stands between the console's script and the server. script is the body of an async
// function that has the request's path and options, and send, which asks the server.
func (c consoleTab) meddle(script string) {
	c.t.Helper()
	c.eval(`window.realFetch ??= fetch.bind(window)
		window.fetch = async (path, options) => { const send = () => realFetch(path, options); ` + script + `; return send() }; ""`)
}

// lose makes the browser's requests for these files fail, and no others.
func (c consoleTab) lose(files ...string) {
	c.t.Helper()
	patterns := []*network.BlockPattern{{URLPattern: "*://*:*/*"}}
	for _, file := range files {
		patterns = slices.Insert(patterns, 0, &network.BlockPattern{URLPattern: "*://*:*/*/" + file, Block: true})
	}
	_, err := chromedp.Call(c.ctx, network.SetBlockedURLs, network.SetBlockedURLsParams{URLPatterns: patterns})
	must(c.t, err)
}

// Chromium drops its requests whenever an address of its host changes.
func TestSlowConsoleWithAScriptLost(t *testing.T) {
	on(t, "gvisor", func(_ *testing.T, s *site) {
		c, link := s.newConsoleTab(), s.cliOutput("open")
		c.lose("dom.js")
		c.follow(link, "has not loaded", "reload the page")

		c.lose("sign-in-link.js")
		c.do(chromedp.Reload())
		c.sees("Signing in", "sign-in-link.js", "reload the page")
		c.look("unloaded")

		c.lose()
		c.do(chromedp.Reload())
		c.sees("New machine") // the link's secret has lasted
		c.until("the advice to go", `document.querySelector("#unloaded").hidden`)
	})
}

func TestSlowConsoleMishaps(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		web, c := s.create("web"), s.openConsole(s.Token)

		// A dialog is for the machine that it was opened for.
		c.click("Actions for web")
		c.click("Destroy")
		c.fill("confirm", "web")
		must(t, web.Destroy(s.ctx()))
		s.create("web")
		c.press(kb.Enter)
		c.sees("another is now called web")
		c.press(kb.Escape)
		web.info()

		// A late answer takes nobody away, and closes no other dialog.
		c.meddle(`if (options.method === "POST") await new Promise(go => window.release = go)`)
		c.click("New machine")
		c.fill("name", "late")
		c.press(kb.Enter)
		c.sees("This takes a while")
		c.look("slow-answer")
		c.click("Close")
		c.click("web")
		c.sees("Notable events")
		c.click("Fork")
		c.fill("names", "typed")
		c.eval(`release(), ""`)
		c.sees("Created late.")
		c.until("the other dialog", `document.querySelector("dialog[open] [name=names]")?.value === "typed" && location.pathname.endsWith("/web")`)
		c.press(kb.Escape)

		// A secret that is shown once outlasts an upgrade, and the second half of a double click.
		c.meddle("")
		c.click("Ports")
		c.click("New link")
		c.sees("Expires after")
		c.eval(`window.assets = document.documentElement.dataset.assets; document.documentElement.dataset.assets = "older"`)
		c.click("Create")
		c.sees("roost_share=", "Revoke")
		c.eval(`document.documentElement.dataset.assets = assets
			document.querySelector("dialog [data-close]").dispatchEvent(new MouseEvent("click", {detail: 2, bubbles: true})), ""`)
		c.until("the secret to stay", `document.querySelector("dialog[open]")`)
		c.press(kb.Escape)

		// Back shows the search of its address, though the field has the focus.
		c.click("Machines")
		c.sees("1–2 of 2")
		c.eval(`history.pushState(null, "", location.href), ""`)
		c.fill("q", "late")
		c.wantAt(s.URL + "/console/default/machines?q=late")
		c.eval(`history.back(), ""`)
		c.until("the search to go", `document.querySelector("#machine-web") && document.querySelector("[name=q]").value === ""`)

		// While the server is away, no page passes for fresh, or for another.
		c.meddle(`return new Response("Bad gateway", {status: 502})`)
		web.pause()
		c.sees("this page may be out of date")
		c.look("offline")
		c.eval(`history.back(), ""`)
		c.sees("This page could not be loaded", "502")
		c.look("not-loaded")
		c.meddle("")
		c.press(kb.Enter)
		c.sees("Share links", "Paused")

		s.Restart()
		web.hibernate()
		c.sees("Hibernated")
		c.until("the warning to go", `document.querySelector("#offline").hidden`)
		c.do(chromedp.Reload())
		c.sees("Share links")
	})
}
