//go:build slow

package e2e

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/roostvm/roost/client"
)

func TestSlowConsoleHistory(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		c := s.openConsole(s.Token)
		c.open("usage", "Nothing was used")
		c.look("usage-empty")
		web := s.create("web")
		c.open("machines/web/history", "No checkpoints yet")
		c.look("history-empty")

		web.startWitness("kept")
		web.sh("echo one | tee note gone")
		c.click("Checkpoint")
		c.fill("comment", markup)
		c.click("Keep the memory too")
		c.look("history-new")
		c.click("Save")
		c.sees("Saved v1.", markup, "memory")
		must(t, web.Command(s.ctx(), "sh", "-c", `echo two >note; rm gone; touch "$0"`, markup).Run())
		c.click("Diff", "#point-v1")
		c.fill("path", "/home")
		c.press(kb.Enter)
		c.sees("1 added · 1 changed · 1 deleted", "Added /home/sprite/"+markup, "Changed /home/sprite/note", "Deleted /home/sprite/gone")
		c.look("history-diff")
		c.click("Back to the tree")

		c.click("Restore", "#point-v1")
		c.sees("Those that ran then go on.", "can be undone")
		c.look("history-restore")
		c.click("Restore")
		c.sees("To undo that, restore auto-1.", "Before restoring v1")
		web.want("cat note gone; "+askWitness, "one\none\nkept 1")
		c.click("Fork", "#point-auto-1")
		c.fill("names", "second-try")
		c.press(kb.Enter)
		c.sees("Forked auto-1 into second-try.", "second-try Running forked at auto-1")
		s.box("second-try").want("cat note; ls gone 2>/dev/null; "+askWitness, "two\ngone")
		s.box("second-try").stop()
		c.sees("second-try Stopped") // without being loaded again
		c.click("Actions for auto-1")
		c.click("Delete")
		c.sees("Delete auto-1?")
		c.click("Delete")
		c.sees("Deleted auto-1.", "1 checkpoint · 1 fork")

		save := func(comment string) string { return web.checkpoint(client.CheckpointOptions{Comment: comment}) }
		good := save("Tests pass")
		web.fork("preview").pause()
		save("Try the new parser")
		web.restore(good)
		web.forkAt(good, "bisect")
		save("Fix the old parser")
		web.sh("echo three >note")
		web.pause()
		c.sees("Paused follows auto-3")
		c.look("history")
		for range 3 {
			web.sh("date +%N >note")
			web.pause()
		}
		c.click("Show 3 more automatic checkpoints")
		c.sees("auto-4 Before sleeping")
		c.click("bisect")
		c.sees("Forked from web at " + good)

		c.open("machines/web", "Show as a table", "Memory Paused")
		web.sh("head -c 64M /dev/zero >/dev/shm/held")
		c.until("the charts to follow", `/MiB\s+of 512 MiB/.test(document.querySelector("#load-1").innerText)`)
		c.until("the probe", `document.querySelector("#load-probe-1 p")`)
		c.do(chromedp.Focus("#load-1 .probe"))
		c.until("the latest value", `/MiB|Asleep/.test(document.querySelector("#load-probe-1").innerText)`)
		c.look("charts")
		c.press(kb.Home)
		c.until("the first step", `document.querySelector("#load-probe-1").innerText === "No data"`)
		c.click("7 days")
		c.click("Show as a table")
		c.until("times in the browser's words", `/^\w+ \d/.test(document.querySelector(".ticks time[data-format=weekday]").innerText)`)
		c.look("charts-week")

		_, err := s.Client.SetLimits(s.ctx(), client.LimitChange{Running: new(int64(2)), DiskBytes: new(int64(20 << 30))})
		must(t, err)
		c.click("Usage")
		c.click("24 hours")
		c.sees("of 20 GiB", "second-try", "USD")
		c.look("usage")
	}, "--prices", "cpu-hour=0.07,memory-gib-hour=0.04,currency=USD")
}
