package cli

import (
	"cmp"
	"net/url"
	"os"
	"os/exec"
	"runtime"
)

// browserCommand returns what opens a link where the user sits, or nil.
func browserCommand() []string {
	switch chosen := os.Getenv("BROWSER"); {
	case chosen != "":
		return []string{chosen}
	case !isTerminal(os.Stderr) || os.Getenv("SSH_CONNECTION") != "":
		return nil
	case runtime.GOOS == "darwin":
		return []string{"open"}
	case runtime.GOOS == "windows":
		return []string{"rundll32", "url.dll,FileProtocolHandler"}
	case cmp.Or(os.Getenv("DISPLAY"), os.Getenv("WAYLAND_DISPLAY")) != "":
		return []string{"xdg-open"}
	}
	return nil
}

// openBrowser opens a web page if it can. The link is a server's word, and these
// programs would open files and other programs too.
func openBrowser(link string) (started bool) {
	u, err := url.Parse(link)
	command := browserCommand()
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || command == nil {
		return false
	}
	browser := exec.Command(command[0], append(command[1:], u.String())...)
	if browser.Start() != nil {
		return false
	}
	go func() { _ = browser.Wait() }() // the link is printed too
	return true
}
