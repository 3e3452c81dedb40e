//go:build slow

package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

var (
	screenshots  = flag.String("screenshots", "", "save the console's pages in this `directory`: light, dark and on a phone")
	pagePatience = flag.Duration("page-patience", patience, "how long to wait for something on a page of the console")
)

// consoleTab uses the console in Chromium, with the mouse and the keyboard.
type consoleTab struct {
	chromium
	origin string
}

// newConsoleTab fails the test if a script throws, or the page's policy stops something.
func (s *site) newConsoleTab() consoleTab {
	c := consoleTab{s.startChromium(), s.URL}
	c.resize(1280, 800)
	messages := chromedp.Console(c.ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		for m, err := range messages {
			if err == nil && (m.IsException() || m.Source == "security") {
				s.t.Errorf("the browser says: %s", m)
			} else if err == nil && strings.Contains(m.Text, "net::") { // why a request got no answer
				s.t.Logf("the browser says of %s: %s", m.URL, m)
			}
		}
	})
	s.t.Cleanup(reading.Wait) // the test's context has ended by then
	return c
}

// openConsole returns a tab that has signed in with a token.
func (s *site) openConsole(token string) consoleTab {
	s.t.Helper()
	c := s.newConsoleTab()
	c.open("/", "Sign in")
	c.fill("token", token)
	c.press(kb.Enter)
	c.until("the navigation", `document.querySelector("#sidebar")`)
	return c
}

func (c consoleTab) do(steps ...chromedp.Action[chromedp.Void]) {
	c.t.Helper()
	must(c.t, chromedp.Do(c.ctx, steps...))
}

func (c consoleTab) resize(width, height int64, options ...chromedp.EmulateViewportOption) {
	c.t.Helper()
	c.do(chromedp.EmulateViewport(width, height, options...))
	// An open menu moves only at the next frame, and a click before that would miss.
	c.eval(`new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => done(""))))`)
}

// open loads a path as consoleUser.send takes it, and waits for texts.
func (c consoleTab) open(path string, texts ...string) {
	c.t.Helper()
	c.do(chromedp.Navigate(c.origin + consolePath(path)))
	c.sees(texts...)
}

// until waits for a script's value to be true, with no page being loaded.
func (c consoleTab) until(what, script string) {
	c.t.Helper()
	script = fmt.Sprintf(`document.body?.ariaBusy !== "true" && Boolean(%s)`, script)
	for deadline := time.Now().Add(*pagePatience); ; time.Sleep(30 * time.Millisecond) {
		done, err := chromedp.Run(c.ctx, chromedp.Evaluate[bool](script)) // it fails while a document is replaced
		if done {
			return
		} else if time.Now().After(deadline) {
			c.t.Fatalf("gave up waiting for %s (%v) at %s, which has: %s", what, err, c.eval("location.href"), c.eval("document.body.innerText"))
		}
	}
}

// sees waits for texts to be on the page. White space counts as one space.
func (c consoleTab) sees(texts ...string) {
	c.t.Helper()
	for _, text := range texts {
		c.until(fmt.Sprintf("%q", text), fmt.Sprintf(`document.body.innerText.replace(/\s+/g, " ").includes(%q)`, text))
	}
	if c.eval(`String(document.querySelector("#injected, [onerror]"))`) != "null" {
		c.t.Fatalf("text has become HTML at %s", c.eval("location.href"))
	}
}

// click presses the button or link that has this text or label. It looks in the open
// dialog or menu, or else in the element that within selects, or in the page.
func (c consoleTab) click(text string, within ...string) {
	c.t.Helper()
	c.until(fmt.Sprintf("the control %q", text), fmt.Sprintf(`(() => {
		const scope = document.querySelector("dialog[open], .menu:popover-open") ?? document.querySelector(%q)
		const control = [...scope?.querySelectorAll("button, a[href], summary, label") ?? []].find(e =>
			e.checkVisibility() && e.ariaBusy !== "true" && [e.innerText.trim().split("\n")[0], e.ariaLabel].includes(%q))
		control?.scrollIntoView({block: "center", inline: "center"})
		const box = control?.getBoundingClientRect()
		window.clickAt = box && (box.x + box.width / 2) + " " + (box.y + box.height / 2)
		return box
	})()`, append(within, "body")[0], text))
	var x, y float64
	_, err := fmt.Sscan(c.eval("window.clickAt"), &x, &y)
	must(c.t, err)
	c.do(chromedp.MouseClickXY(x, y))
}

// fill types over the field that has this name.
func (c consoleTab) fill(name, text string) {
	c.t.Helper()
	c.until("the field "+name, fmt.Sprintf(`(field => (field?.focus(), field?.select(), field && field === document.activeElement))(
		(document.querySelector("dialog[open]") ?? document).querySelector("[name=%s]"))`, name))
	c.press(kb.Backspace + text)
}

func (c consoleTab) press(keys string) {
	c.t.Helper()
	c.do(chromedp.KeyEvent(keys))
}

// pressShortcut presses a key without typing its character, which press does even where
// the page has taken the key.
func (c consoleTab) pressShortcut(key string) {
	c.t.Helper()
	_, err := chromedp.Call(c.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "rawKeyDown", Key: key})
	must(c.t, err)
}

// These are the bits of the browser's protocol.
const ctrlKey, shiftKey = 2, 8

func (c consoleTab) pressWith(key string, code int64, modifiers int64) {
	c.t.Helper()
	for _, kind := range []input.DispatchKeyEventType{"rawKeyDown", "keyUp"} {
		_, err := chromedp.Call(c.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: kind, Key: key, WindowsVirtualKeyCode: code, Modifiers: modifiers})
		must(c.t, err)
	}
}

// enterLine is press for a terminal, which would get each of press's characters twice.
func (c consoleTab) enterLine(line string) {
	c.t.Helper()
	_, err := chromedp.Call(c.ctx, input.InsertText, input.InsertTextParams{Text: line})
	must(c.t, err)
	c.pressWith("Enter", 13, 0)
}

// look checks that the page fits a phone and that each control has a name, and with
// -screenshots saves it.
func (c consoleTab) look(name string) {
	c.t.Helper()
	c.until("the page", "true")
	if nameless := c.eval(`[...document.querySelectorAll("button, a[href], input:not([type=hidden]), select, textarea")].filter(e =>
		e.checkVisibility() && !(e.textContent.trim() || e.ariaLabel || e.labels?.length)).map(e => e.outerHTML).join("\n")`); nameless != "" {
		c.t.Errorf("%s has controls without a name:\n%s", name, nameless)
	}
	c.save(name, "light")
	c.save(name, "dark")
	c.resize(390, 800)
	c.until(name+" to fit a phone", "document.documentElement.scrollWidth <= document.documentElement.clientWidth")
	c.save(name, "phone")
	c.resize(1280, 800)
}

func (c consoleTab) save(name, kind string) {
	c.t.Helper()
	if *screenshots == "" {
		return
	}
	scheme := &emulation.MediaFeature{Name: "prefers-color-scheme", Value: strings.Replace(kind, "phone", "light", 1)}
	_, err := chromedp.Call(c.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{scheme}})
	must(c.t, err)
	c.eval(`document.querySelector("#notices")?.replaceChildren(), ""`)
	time.Sleep(200 * time.Millisecond) // for what is drawn after a change of size
	picture, err := chromedp.Run(c.ctx, chromedp.FullScreenshot(100))
	must(c.t, err)
	must(c.t, os.MkdirAll(*screenshots, 0o755))
	must(c.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+kind+".png"), picture, 0o644))
}
