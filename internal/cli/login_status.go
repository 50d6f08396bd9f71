package cli

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kitbag/kitbag/internal/oauth"
)

type loginReport struct {
	Logins   []loginRow `json:"logins"`
	Warnings []string   `json:"warnings"`
}

type loginRow struct {
	Servers []string `json:"servers"` // the ids of those that use it here
	oauth.Status
}

func (a *app) authCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "auth [SERVER]",
		Short: "Show who is logged in where",
		Long: `Show the stored logins: account, scopes, expiry and where each is kept. It
prints no token and contacts nothing. With SERVER, a name or a URL, it shows
the login that server uses, and exits 4 if there is none.`,
		Example: `  kitbag auth
  kitbag auth linear --json`,
		Args:              takes(0, 1),
		ValidArgsFunction: onlyFirst(a.completeServers),
		RunE: func(cmd *cobra.Command, args []string) error {
			report := &loginReport{Logins: []loginRow{}, Warnings: []string{}}
			var err error
			if len(args) == 1 {
				err = a.addLoginOf(report, args[0])
			} else {
				err = a.addAllLogins(report)
			}
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(report)
			}
			a.printLogins(report)
			return nil
		},
	}
}

func (a *app) addLoginOf(report *loginReport, name string) error {
	subject, err := a.findLoginSubject(name)
	if err != nil {
		return err
	}
	status, err := subject.logins.Status(subject.Target)
	if err != nil {
		return err
	}
	if status == nil {
		return &oauth.LoginRequiredError{Target: subject.Target}
	}
	report.Logins = append(report.Logins, loginRow{[]string{subject.Name}, *status})
	return nil
}

func (a *app) addAllLogins(report *loginReport) error {
	rt, session, err := a.ownSession()
	if err != nil {
		return err
	}
	stored, problems := rt.Logins().Logins()
	for _, problem := range problems {
		report.Warnings = append(report.Warnings, problem.Error())
	}
	for _, status := range stored {
		report.Logins = append(report.Logins, loginRow{[]string{}, status})
	}
	if len(stored) == 0 {
		return nil
	}
	for _, server := range loginServers(session) {
		if used, _ := rt.Logins().Status(session.LoginTarget(server)); used != nil {
			if i := slices.IndexFunc(stored, used.Same); i >= 0 {
				report.Logins[i].Servers = append(report.Logins[i].Servers, server.ID)
			}
		}
	}
	return nil
}

func (a *app) printLogins(report *loginReport) {
	if len(report.Logins) == 0 {
		a.nothing("logins")
		a.suggest("`kitbag login SERVER` logs in to a remote server")
	} else {
		t := table{header: []string{"SERVER", "ACCOUNT", "KIND", "EXPIRES", "KEPT IN", "SCOPES"}}
		for _, row := range report.Logins {
			account := row.Account
			if row.User != "" {
				account += " (" + row.User + ")"
			}
			t.add(bold(row.label()), plain(account), plain(string(row.Kind)), loginExpiry(row.Status), plain(row.Storage), plain(strings.Join(row.Scopes, " ")))
		}
		a.out.table(t)
	}
	for _, row := range report.Logins {
		if row.Problem != "" {
			a.warn("%s%s: %s", row.label(), accountSuffix(row.Account), row.Problem)
		}
	}
	for _, warning := range report.Warnings {
		a.warn("%s", warning)
	}
}

func (row loginRow) label() string { return cmp.Or(strings.Join(row.Servers, ", "), row.URL) }

func loginExpiry(status oauth.Status) span {
	when := status.Expires.Local().Format("2006-01-02 15:04")
	switch {
	case status.Expires.IsZero():
		return plain("not stated")
	case status.Renewable:
		return plain(when + " (renews)")
	case time.Now().After(status.Expires):
		return red(when + " (expired)")
	}
	return plain(when)
}
