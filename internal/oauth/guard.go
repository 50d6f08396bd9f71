package oauth

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/kitbag/kitbag/internal/config"
	"github.com/kitbag/kitbag/internal/redact"
)

const (
	requestTimeout = 30 * time.Second
	maxRedirects   = 5
)

// A guard decides where a server's metadata may send kitbag.
type guard struct {
	// Local says that the server runs on this machine, and so gains no reach through kitbag.
	Local bool `json:"local,omitempty"`
	// Named are the origins that the user wrote in the definition. They may lie anywhere.
	Named []string `json:"named,omitempty"`

	env config.Env // names the proxy; not stored, because each process has its own
}

func (m *Manager) guard(t Target) guard {
	g := guard{env: m.env}
	if u, err := url.Parse(t.URL); err == nil {
		g.Local = isLoopback(u.Hostname())
	}
	for _, raw := range []string{t.URL, t.Auth.Issuer, t.Auth.AuthorizationURL, t.Auth.TokenURL} {
		if u, err := url.Parse(raw); err == nil && u.Host != "" {
			g.Named = append(g.Named, origin(u))
		}
	}
	return g
}

// checkURL refuses what can be refused without resolving a name.
func (g guard) checkURL(raw string) error {
	u, err := secureURL(raw)
	if err != nil || slices.Contains(g.Named, origin(u)) {
		return err
	}
	if addr, err := netip.ParseAddr(u.Hostname()); err == nil {
		return g.checkAddress(addr)
	}
	if isLoopback(u.Hostname()) {
		return g.checkAddress(netip.IPv6Loopback())
	}
	return nil
}

var errPrivateAddress = errors.New("a server's metadata may not point at a local or private address; " +
	"if that is your authorization server, name it in oauth.issuer")

func (g guard) checkAddress(addr netip.Addr) error {
	addr = addr.Unmap().WithZone("")
	if netip.MustParsePrefix("64:ff9b::/96").Contains(addr) { // NAT64 wraps an IPv4 address
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	private := addr.IsLoopback() || addr.IsPrivate() || netip.MustParsePrefix("100.64.0.0/10").Contains(addr)
	switch {
	case private && g.Local:
		return nil
	case private, !addr.IsGlobalUnicast(), netip.MustParsePrefix("0.0.0.0/8").Contains(addr):
		return errPrivateAddress
	}
	return nil
}

// client makes the requests of discovery, registration and token grants.
func (g guard) client() *http.Client {
	return &http.Client{Transport: g, Timeout: requestTimeout, CheckRedirect: checkRedirect}
}

func (g guard) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := g.checkURL(req.URL.String()); err != nil {
		closeBody(req)
		return nil, err
	}
	proxy, err := g.env.Proxy()(req.URL)
	if err != nil {
		closeBody(req)
		return nil, errors.New("the proxy that the environment names is not a URL")
	}
	dialer := &net.Dialer{}
	// A proxy resolves names itself, and is what we dial.
	if proxy == nil && !slices.Contains(g.Named, origin(req.URL)) {
		dialer.Control = g.checkDial
	}
	// These requests are rare, so no connection is kept for somebody to close.
	once := &http.Transport{Proxy: http.ProxyURL(proxy), DialContext: dialer.DialContext, DisableKeepAlives: true}
	return once.RoundTrip(req)
}

// checkDial sees the very address about to be dialled, so a name cannot resolve differently between check and use.
func (g guard) checkDial(_, address string, _ syscall.RawConn) error {
	addrPort, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	return g.checkAddress(addrPort.Addr())
}

// checkRedirect lets public documents move anywhere the guard allows, and keeps secrets at their origin.
func checkRedirect(req *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return fmt.Errorf("more than %d redirects", maxRedirects)
	}
	if via[0].Method != http.MethodGet && origin(req.URL) != origin(via[0].URL) {
		return errors.New("refusing a redirect to another origin")
	}
	return nil
}

// secureURL parses a URL that a secret may travel to.
func secureURL(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	switch {
	case err != nil || u.Hostname() == "" || (u.Scheme != "https" && u.Scheme != "http"):
		return nil, fmt.Errorf("%q is not an http or https URL", redact.URL(raw))
	case u.Scheme == "http" && !isLoopback(u.Hostname()):
		return nil, fmt.Errorf("%s is plain HTTP, where a login would travel unencrypted; use https", redact.Line(origin(u)))
	}
	return u, nil
}

func isLoopback(host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.Unmap().IsLoopback()
	}
	return strings.EqualFold(strings.TrimSuffix(host, "."), "localhost")
}

// closeBody keeps RoundTrip's promise for a request that is not sent.
func closeBody(req *http.Request) {
	if req.Body != nil {
		req.Body.Close()
	}
}
