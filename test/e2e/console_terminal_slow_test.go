//go:build slow

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/roostvm/roost/client"
)

// It is also the whole trip in one browser: sign in, create, type, checkpoint, restore and destroy.
func TestSlowConsoleTerminal(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		c, b := s.openConsole(s.Token), s.box("web")
		c.click("New machine")
		c.fill("name", "web")
		c.click("Create")
		c.sees("Created web.")
		saved := b.checkpoint(client.CheckpointOptions{})
		c.click("Terminal")
		c.sees("Session ", "$")
		c.enterLine("kept=$((6*7)); echo typed >note; ls --color -l / | head -8; echo é日本😀 do''ne")
		c.sees("done")
		b.want("cat note", "typed")
		c.look("terminal")
		c.resize(1000, 700)
		c.until("the new size", `document.querySelector(".xterm-screen").offsetHeight < 520`)
		c.enterLine("echo rows=$(stty size)")
		c.sees("rows=" + c.eval(`String(document.querySelector(".xterm-rows").childElementCount)`) + " ")

		terminalComesBack(c, b)
		terminalTakesFloodsAndPastes(c, b)
		terminalKeepsOutputFromTheBrowser(c, b)
		terminalHasKeys(c)

		c.click("New shell")
		c.until("a fresh screen", `!document.querySelector(".xterm-rows").innerText.includes("^[")`)
		c.pressWith("Shift", 16, 0) // xterm.js has yet to see the release of the keys that left it
		c.enterLine("echo other-$kept-$((1+1)); exit 3")
		c.sees("other--2", "The shell has ended with status 3.")
		c.look("terminal-ended")
		c.click("Sessions")
		c.sees("Terminal sessions")
		c.look("terminal-sessions")
		c.click("Attach")
		c.enterLine("clear; echo back-$kept")
		c.sees("back-42")

		b.restore(saved)
		c.sees("The machine has been restored or restarted.")
		c.click("Open a shell")
		c.sees("This is a new one.", "$")
		c.click("Actions for web")
		c.click("Stop")
		c.sees("Stop web?")
		c.click("Stop")
		c.sees("The machine is stopped. Its shell has ended.", "This is a new one.")
		c.open("machines/web/terminal", "The machine is stopped.")
		if state := b.info().State; state != client.Stopped {
			t.Errorf("the machine is %s", state)
		}
		c.click("Boot it and open a shell")
		c.sees("Session ", "$")

		terminalWorkIsRestored(c)
		c.click("Actions for web")
		c.click("Destroy")
		c.fill("confirm", "web")
		c.press(kb.Enter)
		c.sees("Destroyed web.", "No machines yet")
	})
}

func terminalWorkIsRestored(c consoleTab) {
	c.enterLine("echo good >work; echo writ''ten")
	c.sees("written")
	c.click("History")
	c.click("Checkpoint")
	c.click("Save")
	c.sees("Saved v2.")
	c.click("Terminal")
	c.sees("written")
	c.enterLine("echo bad >work; echo is-$(cat work)")
	c.sees("is-bad")
	c.click("History")
	c.click("Restore", "#point-v2")
	c.sees("can be undone")
	c.click("Restore")
	c.sees("Before restoring v2")
	c.click("Terminal")
	c.sees("This is a new one.", "Session ", "$")
	c.enterLine("echo is-$(cat work)")
	c.sees("is-good")
}

func terminalComesBack(c consoleTab, b box) {
	// The program asks the terminal a question, which a replay must not answer again.
	c.enterLine(`clear; read -sd c -p $'\033[c'; echo ask''ed`)
	c.sees("asked")
	c.open("machines/web/terminal", "asked")
	c.enterLine("echo reloaded-$kept")
	c.sees("reloaded-42")
	c.click("Services")
	c.sees("No services yet")
	await(c.t, "the terminal to let go", func() bool {
		all, err := b.Sessions(b.ctx())
		must(c.t, err)
		return all[0].Attached == 0
	})
	c.eval(`(sessionStorage.clear(), "")`) // as in a new tab, which takes up the shell that was left
	c.click("Terminal")
	c.sees("reloaded-42")

	terminalOutlastsTheServer(c, b, b.Server.Kill)
	terminalOutlastsTheServer(c, b, func() { must(c.t, b.Server.Stop()) })
}

func terminalOutlastsTheServer(c consoleTab, b box, end func()) {
	c.enterLine("clear; rm -f tally; for i in $(seq 40); do printf '%d,' $i; sleep 0.02; done; echo")
	c.until("the counting", `(text => text.includes("1,2,3,") && !text.includes("offline"))(document.querySelector(".xterm-rows").innerText)`)
	end()
	c.sees("Reconnecting")
	c.enterLine("echo once >>tally; echo offline-$kept")
	b.Server.Restart()
	c.sees("offline-42")
	b.want("cat tally", "once")
	screen := strings.ReplaceAll(c.eval(`document.querySelector(".xterm-rows").innerText`), "\n", "")
	if strings.Count(screen, ",") != 40 || !strings.Contains(screen, "40,") {
		c.t.Errorf("the screen has lost or repeated something: %s", screen)
	}
}

func terminalTakesFloodsAndPastes(c consoleTab, b box) {
	c.enterLine("clear; yes $(printf '%0100d' 0) | head -c 3000000; yes flood''ing")
	c.sees("flooding flooding")
	c.pressWith("c", 67, ctrlKey)
	c.enterLine("clear; stty -icanon -echo; echo pa''ste; head -c 600000 >pasted; stty sane; echo ta''ken")
	c.until("the flood's end", `document.querySelector(".xterm-rows").innerText.startsWith("paste")`)
	c.eval(`(() => {
		const clipboardData = new DataTransfer()
		clipboardData.setData("text/plain", "abcdé".repeat(100000))
		return String(document.activeElement.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true})))
	})()`)
	c.sees("taken")
	b.want("sed 's/abcdé//g' pasted | wc -c; wc -c <pasted", "0\n600000")
}

func terminalKeepsOutputFromTheBrowser(c consoleTab, b box) {
	hostile := "\x1b[H\x1b[2J\x1b]8;;http://a.example@localhost:1/real\ahttp://shown.example\x1b]8;;\a\n\x1b]0;pwned\a\x1b]52;c;cHduZWQ=\a" + markup + "\n"
	must(c.t, b.Files().WriteFile(b.ctx(), "hostile", []byte(hostile), 0))
	c.eval(`(window.acted = [], window.open = () => acted.push("open"), navigator.clipboard.writeText = () => acted.push("copy"), "")`)
	c.enterLine("cat hostile")
	c.sees(markup)
	var x, y float64
	_, err := fmt.Sscan(c.eval(`(box => (box.x + 30) + " " + (box.y + 8))(document.querySelector(".xterm-rows").getBoundingClientRect())`), &x, &y)
	must(c.t, err)
	c.do(chromedp.MouseEvent("mouseMoved", x, y))
	c.until("the link", `document.querySelector(".xterm-cursor-pointer")`)
	c.do(chromedp.MouseClickXY(x, y))
	c.sees("Open this link?", "http://localhost:1/real")
	c.click("Cancel")
	if got := c.eval(`document.title + acted`); got != "web · roost" {
		c.t.Errorf("the output has acted on the browser: %s", got)
	}
}

func terminalHasKeys(c consoleTab) {
	c.resize(390, 800)
	c.enterLine("clear; echo go''ing; cat -vT")
	c.sees("going")
	for _, key := range []string{"Esc", "Tab", "Up", "Ctrl"} {
		c.click(key, ".keys")
	}
	c.pressWith("b", 66, 0)
	c.pressWith("Enter", 13, 0)
	c.sees("^[^I^[[A^B")
	c.pressWith("d", 68, ctrlKey)
	c.resize(1280, 800)
	c.pressWith("X", 88, ctrlKey|shiftKey)
	c.press(kb.Tab)
	c.until("the focus to have left", `document.activeElement.ariaLabel === "Sessions"`)

	c.press(kb.Tab + kb.Tab + kb.Tab + kb.Enter)
	c.until("the output to be there for a screen reader", `document.querySelector(".xterm-accessibility-tree")?.textContent.includes("going")`)
	c.look("terminal-reader")
	c.click("Screen reader mode")
	c.until("that mode to end", `!document.querySelector(".xterm-accessibility-tree")`)
}
