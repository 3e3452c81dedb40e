package config

import (
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// command returns parsed flags, in an environment that names only a config file.
func command(t *testing.T, file string, args ...string) *pflag.FlagSet {
	t.Helper()
	flags := settings()
	flags.VisitAll(func(f *pflag.Flag) { t.Setenv(variable(f.Name), "") })
	t.Setenv("ROOST_CONFIG", write(t, filepath.Join(t.TempDir(), "config.toml"), file))
	t.Setenv("ROOST_CREDENTIALS", filepath.Join(t.TempDir(), "credentials.json"))
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	return flags
}

func server(t *testing.T, flags *pflag.FlagSet) Settings {
	t.Helper()
	s, err := Server(flags)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func TestFlagThenVariableThenFile(t *testing.T) {
	flags := command(t, "idle = '1s'\nhibernate_after = '1m'\naccel = 'kvm'\n", "--idle", "3s")
	t.Setenv("ROOST_IDLE", "2s")
	t.Setenv("ROOST_HIBERNATE_AFTER", "2m")
	if s := server(t, flags); s.Idle != 3*time.Second || s.HibernateAfter != 2*time.Minute || s.Accel != KVM || s.Listen != DefaultListen {
		t.Errorf("got %+v", s)
	}
}

func TestConfigFlagBeatsItsVariable(t *testing.T) {
	other := write(t, filepath.Join(t.TempDir(), "other.toml"), "accel = 'tcg'")
	if s := server(t, command(t, "accel = 'kvm'", "--config", other)); s.Accel != TCG {
		t.Errorf("accel is %s", s.Accel)
	}
	_, err := Server(command(t, "", "--config", other+".missing"))
	wantError(t, err, other+".missing")
}

func TestCommandsOwnFlagIsNoSetting(t *testing.T) {
	command(t, "isolation = 'gvisor'")
	create := pflag.NewFlagSet("create", pflag.ContinueOnError)
	create.String("isolation", "", "the machine's boundary")
	if err := create.Set("isolation", "other"); err != nil {
		t.Fatal(err)
	}
	if s := server(t, create); s.Isolation != GVisor {
		t.Errorf("isolation is %s", s.Isolation)
	}
}

func TestFlagsCarrySettingsToAnotherEnvironment(t *testing.T) {
	want := server(t, command(t, "data = '/srv/roost'\nidle = 0\nlisten = ':80'"))
	if got := server(t, command(t, "allow_private = '10.0.0.0/8'\nidle = '1h'", want.Flags...)); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

const sample = "# roost\nhibernate_after = \"1h30m\"\nisolation = \"vm\"\nallow_private = [\"10.1.0.0/16\", \"192.168.1.5\"]\n"

func TestFileAsPeopleSaveIt(t *testing.T) {
	ranges := []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16"), netip.MustParsePrefix("192.168.1.5/32")}
	for name, file := range map[string]string{
		"plain":           sample,
		"CRLF and BOM":    "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
		"UTF-16":          "\xff\xfe" + strings.Join(strings.Split(sample, ""), "\x00") + "\x00",
		"capitals":        strings.ToUpper(sample),
		"hyphens":         strings.ReplaceAll(sample, "_", "-"),
		"no-break spaces": strings.ReplaceAll(sample, " = ", "\u00a0=\u00a0"),
		"list as text":    strings.NewReplacer(`["`, `"`, `"]`, `"`, `", "`, ", ").Replace(sample),
	} {
		t.Run(name, func(t *testing.T) {
			if s := server(t, command(t, file)); s.HibernateAfter != 90*time.Minute || s.Isolation != VM || !reflect.DeepEqual(s.AllowPrivate, ranges) {
				t.Errorf("got %+v", s)
			}
		})
	}
}

// mistakes maps a line of a file to what its error must hold.
var mistakes = map[string][]string{
	`idle = 30`:                      {`"30"`, "like 30s"},
	`idle = "-1s"`:                   {`"-1s"`, "0 for never"},
	`idle = 30s`:                     {"idle = 30s", `key = "value"`},
	`isolation = “vm”`:               {"“vm”", "straight quotes"},
	`isolation = "docker"`:           {`"docker"`, "auto, vm, gvisor"},
	`listen = 7700`:                  {`"7700"`, DefaultListen},
	`listen = ":70000"`:              {`":70000"`, DefaultListen},
	`data = "~/roost"`:               {`"~/roost"`, "whole path"},
	`data = "roost"`:                 {`"roost"`, "whole path"},
	`allow_private = "10.1.2.3/16"`:  {"10.1.0.0/16", "the address 10.1.2.3"},
	`allow_private = {a = "b"}`:      {"no braces"},
	`idel = "1s"`:                    {`"idel"`, "idle, isolation"},
	`config = "/other"`:              {`"config"`, "the settings are"},
	`accel = "kvm"`:                  {"already set on line 2"},
	`[server]`:                       {"no sections"},
	`server.idle = "1s"`:             {"no sections"},
	`idle = "1s`:                     {`idle = "1s`},
	`domain = "https://example.com"`: {`"https://example.com"`, "without https://"},
	`domain = "*.example.com"`:       {`"*.example.com"`, "without https:// or *"},
	`domain = "example..com"`:        {"not a domain name"},
	`domain = "192.0.2.1"`:           {"not a domain name"},
	`https_listen = 443`:             {":443, or off"},
	`tls_cert = "site.pem"`:          {`"site.pem"`, "whole path"},
	`acme_ca = "letsencrypt"`:        {"ACME directory"},
	`acme_email = "me"`:              {"not an email address"},
	`idle =`:                         {"idle ="},
}

func TestFileErrorsNameThePlaceAndTheFix(t *testing.T) {
	for line, want := range mistakes {
		for _, rest := range []string{"", "\n# more\n"} {
			_, err := Server(command(t, "# roost\naccel = 'tcg'\n"+line+rest))
			wantError(t, err, append(want, os.Getenv("ROOST_CONFIG")+", line 3: ")...)
		}
	}
}

func TestFileErrorsHideTheToken(t *testing.T) {
	if _, err := Client(command(t, "token = default/roost/hush")); err == nil || strings.Contains(err.Error(), "hush") {
		t.Errorf("got error %v", err)
	}
}

func TestVariableErrorsNameTheVariable(t *testing.T) {
	flags := command(t, "")
	t.Setenv("ROOST_HIBERNATE_AFTER", "soon")
	_, err := Server(flags)
	wantError(t, err, "ROOST_HIBERNATE_AFTER", `"soon"`, "like 30s")
}

func TestAdminTokenGoesOnlyToItsServer(t *testing.T) {
	const local = "http://127.0.0.1:7701"
	data := t.TempDir()
	_, err := Client(command(t, "", "--data", data))
	wantError(t, err, "no server has run", "roost up")
	write(t, filepath.Join(data, "server.url"), local+"\n")
	_, err = Client(command(t, "", "--data", data))
	wantError(t, err, "admin.token is missing", "roost up")
	write(t, filepath.Join(data, "admin.token"), "admin\n")

	for url, want := range map[string]string{"": local, local + "/": local + "/", "localhost:7701": "localhost:7701"} {
		if e, err := Client(command(t, "", "--data", data, "--url", url)); err != nil || e != (Endpoint{URL: want, Token: "admin"}) {
			t.Errorf("%q: got %+v, %v", url, e, err)
		}
	}
	for _, url := range []string{
		"https://roost.example", "roost.example:7701", "http://192.0.2.1:7701", "http://localhost.example:7701",
		local + "@roost.example", "http://127.0.0.1:8000", "http://%",
	} {
		e, err := Client(command(t, "", "--data", data, "--url", url))
		wantError(t, err, url, "ROOST_TOKEN")
		if e.Token != "" {
			t.Errorf("%s gets the token %q", url, e.Token)
		}
		if e, err := Client(command(t, "token = 'theirs'", "--data", data, "--url", url)); err != nil || e != (Endpoint{URL: url, Token: "theirs"}) {
			t.Errorf("%s with a token: got %+v, %v", url, e, err)
		}
	}
}

func TestStock(t *testing.T) {
	if s := server(t, command(t, "ready = 0\n", "--spare", "8")); s.Stock != (Stock{Ready: 0, Spare: 8}) {
		t.Errorf("got %+v", s.Stock)
	}
	for _, text := range []string{"-1", "257", "1.5", "all"} {
		if _, err := parseStock(text); err == nil {
			t.Errorf("%q is taken for a count", text)
		}
	}
}

func TestEverySettingIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	settings().VisitAll(func(f *pflag.Flag) {
		_, row, found := strings.Cut(string(page), "| `--"+f.Name+"` | `"+variable(f.Name)+"` |")
		if row, _, _ = strings.Cut(row, "\n"); !found || !strings.Contains(row, f.DefValue) {
			t.Errorf("no row has --%s, its variable and its default %q", f.Name, f.DefValue)
		}
	})
}

func FuzzFile(f *testing.F) {
	f.Add(sample)
	for line := range mistakes {
		f.Add(sample + line)
	}
	path := filepath.Join(f.TempDir(), "config.toml")
	f.Fuzz(func(t *testing.T, file string) {
		all := settings()
		if err := readFile(write(t, path, file), all); err != nil {
			if !strings.HasPrefix(err.Error(), path+", line ") && !strings.HasPrefix(err.Error(), path+" is not text") {
				t.Errorf("the error names no place: %v", err)
			}
			return
		}
		// "roost up" hands the settings to its server as flags.
		all.VisitAll(func(f *pflag.Flag) {
			if err := settings().Set(f.Name, f.Value.String()); err != nil {
				t.Errorf("the file's %s is no flag value: %v", f.Name, err)
			}
		})
	})
}
