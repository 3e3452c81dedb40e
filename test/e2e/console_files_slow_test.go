//go:build slow

package e2e

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/roostvm/roost/client"
)

func TestSlowConsoleFilesAndServices(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		b, c := s.create("web"), s.openConsole(s.Token)
		filesGoBothWays(c, b)
		filesAreEdited(c, b)
		logsAreFollowed(c, b)

		c.click("Actions for web")
		c.click("Pause")
		c.sees("The machine is asleep")
		c.look("asleep")
		if state := b.info().State; state != client.Paused {
			t.Errorf("the machine is %s", state)
		}
		c.click("Wake it")
		c.sees("No services yet")
	})
}

// drop drags files of the host onto the page.
func (c consoleTab) drop(files ...string) {
	c.t.Helper()
	data := &input.DragData{Items: []*input.DragDataItem{}, Files: files, DragOperationsMask: 1}
	for _, kind := range []input.DispatchDragEventType{"dragEnter", "dragOver", "drop"} {
		_, err := chromedp.Call(c.ctx, input.DispatchDragEvent, input.DispatchDragEventParams{Type: kind, X: 700, Y: 400, Data: data})
		must(c.t, err)
	}
}

func filesGoBothWays(c consoleTab, b box) {
	local, saved := c.t.TempDir(), c.t.TempDir()
	content := make([]byte, 8<<20)
	_, _ = rand.Read(content) // it cannot fail
	must(c.t, os.MkdirAll(filepath.Join(local, "tree", "hollow"), 0o755))
	for name, data := range map[string][]byte{"big #1.bin": content, markup: []byte("first\n\t" + markup + "\n"), "tree/leaf": []byte("leaf")} {
		must(c.t, os.WriteFile(filepath.Join(local, name), data, 0o644))
	}
	c.open("machines/web/files", ".bashrc")
	c.click("New folder")
	c.fill("name", "site")
	c.press(kb.Enter)
	c.sees("Created site.")
	c.click("site")
	c.sees("This folder is empty")
	c.look("files-empty")

	c.do(chromedp.SetUploadFiles("#chooser", []string{filepath.Join(local, "big #1.bin"), filepath.Join(local, markup)}))
	c.sees("Uploaded 2 files.", "8 MiB", markup)
	b.want("sha256sum <'site/big #1.bin'; echo mine >'site/big #1.bin'", fmt.Sprintf("%x  -", sha256.Sum256(content)))
	c.drop(filepath.Join(local, "big #1.bin"), filepath.Join(local, "tree"))
	c.sees("big #1.bin is there already.")
	c.look("files-replace")
	c.click("Skip")
	c.sees("1–3 of 3")
	b.want("cd site; cat big* tree/leaf; ls -d tree/hollow", "mine\nleaftree/hollow")
	c.drop(filepath.Join(local, "big #1.bin"))
	c.click("Replace")
	c.sees("8 MiB")

	_, err := chromedp.Call(c.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: saved})
	must(c.t, err)
	c.click("Actions for big #1.bin")
	c.click("Download")
	await(c.t, "the download", func() bool {
		got, _ := os.ReadFile(filepath.Join(saved, "big #1.bin")) // it is not there at first
		return bytes.Equal(got, content)
	})

	c.fill("path", "/etc"+kb.Enter)
	c.sees("passwd")
	c.look("files")
	c.drop(filepath.Join(local, "big #1.bin"))
	c.sees("1 failed", "ermission denied")
	c.click("Close")
}

func filesAreEdited(c consoleTab, b box) {
	c.fill("path", "~/site"+kb.Enter)
	c.click(markup)
	c.sees("first " + markup)
	c.look("file")
	c.click("site")
	c.click("Actions for " + markup)
	c.click("Rename")
	c.fill("name", "plain")
	c.press(kb.Enter)
	c.sees("Renamed " + markup)
	c.click("Actions for tree")
	c.click("Delete")
	c.sees("Everything in this folder")
	c.click("Delete")
	c.sees("1–2 of 2")
	b.want("ls site", "big #1.bin\nplain")
}

func logsAreFollowed(c consoleTab, b box) {
	must(c.t, b.Files().WriteFile(b.ctx(), "said", []byte("listening on 3000\n\x1b[31m"+markup+"\x1b[0m\n"), 0))
	c.click("Services")
	c.sees("No services yet")
	c.look("services-empty")
	c.click("New service")
	c.fill("service", "app")
	c.fill("command", "echo a warning >&2; tail -f said")
	c.fill("port", "3000")
	c.look("services-new")
	c.click("Create")
	c.sees("Running", "Following", "listening on 3000 "+markup)
	c.look("service")
	for _, last := range []int{1500, 3000, 30000} {
		b.sh(fmt.Sprintf("{ seq %d; echo end-%[1]d; } >>said", last))
		c.sees(fmt.Sprintf("end-%d", last))
	}
	c.until("a bounded log, at its end", `(log => log.childElementCount <= 2000 && log.scrollTop + log.clientHeight > log.scrollHeight - 30)(document.querySelector(".log"))`)

	must(c.t, b.CreateService(b.ctx(), "worker", client.ServiceDefinition{Cmd: "sh", Args: []string{"-c", "sleep 0.1; exit 3"}}, client.ServiceWatch{}))
	c.click("Services", ".tabs")
	c.sees("worker")
	c.look("services")
	for _, name := range []string{"worker", "app"} {
		c.click("Actions for " + name)
		c.click("Delete")
		c.sees("Delete " + name + "?")
		c.click("Delete")
		c.sees("Deleted " + name + ".")
	}
}
