package redis_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/store/redis"
	"github.com/larder-cache/larder/store/storetest"
)

// expectRefusal tries again if Open succeeds, as it does when a busy machine makes it give up waiting.
func expectRefusal(t *testing.T, url, want string) {
	t.Helper()
	var err error
	for try := 0; err == nil && try < 3; try++ {
		var s *redis.Store
		if s, err = redis.Open(t.Context(), url); err == nil {
			s.Close()
		}
	}
	if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
		t.Errorf("Open(%s) = %v, want an error with %q and without the password", url, err, want)
	}
}

func TestBadURL(t *testing.T) {
	t.Parallel()
	host := "127.0.0.1:" + testserver.Port(t)
	for url, want := range map[string]string{
		"http://:hunter2@HOST":                                  "redis://",
		"redis:hunter2":                                         "redis://",
		"redis://:hunter2%@HOST":                                "malformed",
		"redis://:hunter2/x@HOST":                               "malformed",
		"redis://:1/hunter2@HOST":                               "malformed",
		"redis://:1#hunter2@HOST":                               "malformed",
		"redis://:1?hunter2@HOST":                               "unknown parameter;",
		"redis://HOST?master_set=m&sentinel_password=a&hunter2": "unknown parameter;",
		"redis://:hunter2@HOST?pool=3":                          `unknown parameter "pool"`,
		"redis://:hunter2@HOST/one":                             "database",
		"redis://:hunter2@HOST/-1":                              "database",
		"redis://:hunter2@HOST/1?db=2":                          "twice",
		"redis://:hunter2@127.0.0.1:99999":                      "host:port",
		"redis://HOST?addr=:hunter2@HOST":                       "host:port",
		"redis://HOST?max_marks=0":                              "positive",
		"redis://HOST?max_marks=1&max_marks=2":                  "twice",
		"redis://HOST?master_set=":                              "empty",
		"redis://HOST?sentinel_password=hunter2":                "master_set",
		"redis://HOST?ca=ca.pem":                                "rediss://",
		"rediss://HOST?ca=absent.pem":                           "absent.pem",
		"rediss://HOST?ca=open_test.go":                         "no PEM",
		"rediss://HOST?cert=cert.pem":                           "together",
	} {
		expectRefusal(t, strings.ReplaceAll(url, "HOST", host), want)
	}
}

// addUser makes the user that the manual describes, with further rules.
func addUser(t *testing.T, server *testserver.Redis, user string, rules ...string) {
	t.Helper()
	manual, err := os.ReadFile("../../docs/redis.md")
	must(t, err)
	documented := regexp.MustCompile(`ACL SETUSER larder on >PASSWORD (.*)`).FindSubmatch(manual)
	if documented == nil {
		t.Fatal("the manual has no ACL")
	}
	command := append([]string{"ACL", "SETUSER", user, "on", ">hunter2"}, strings.Fields(string(documented[1]))...)
	server.Do(append(command, rules...)...)
}

func TestRefusedUser(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t, "--requirepass", "right")
	expectRefusal(t, server.URL, "needs a password; add it to the URL, as in redis://:PASSWORD@HOST")
	expectRefusal(t, "redis://:hunter2@"+server.Addr, "WRONGPASS")
	expectRefusal(t, "redis://nobody:hunter2@"+server.Addr, "WRONGPASS")
	expectRefusal(t, "redis://:right@"+server.Addr+"/99", "out of range")
	expectRefusal(t, "redis://:right@"+server.Addr+"?addr="+server.Addr, "cluster")
	for i, c := range []struct{ rule, want string }{
		{"-info", "INFO"}, {"-zadd", "ZADD"}, {"-evalsha", "EVALSHA"}, {"-eval", "NOPERM"},
		{"resetchannels", "PUBLISH, SUBSCRIBE"}, {"resetkeys", "NOPERM"},
	} {
		user := fmt.Sprint("user", i)
		addUser(t, server, user, c.rule)
		expectRefusal(t, "redis://"+user+":hunter2@"+server.Addr, c.want)
	}

	// This server answers a handshake by quoting it.
	quoting := testserver.StartRedis(t, "--rename-command", "HELLO", "", "--rename-command", "AUTH", "")
	expectRefusal(t, "redis://:hunter2@"+quoting.Addr, "unknown command")
}

func TestSentinelCredentials(t *testing.T) {
	t.Parallel()
	group := testserver.StartSentinel(t)
	addUser(t, group.Primary, "larder")
	for _, sentinel := range group.Sentinels {
		sentinel.Do("ACL", "SETUSER", "watcher", "on", ">right", "allchannels", "+@all")
	}
	url := strings.Replace(group.URL, "//", "//larder:hunter2@", 1) + "&sentinel_username=watcher&sentinel_password="
	awaitBothLanes(t, open(t, url+"right"))
	expectRefusal(t, url+"hunter2", "WRONGPASS")
	expectRefusal(t, strings.Replace(group.URL, testserver.MasterSet, "other", 1), "No such master")

	lone := "redis://" + group.Sentinels[0].Addr
	for _, url := range []string{lone, lone + "/1", lone + "?addr=" + group.Sentinels[1].Addr} {
		expectRefusal(t, url, "add master_set=NAME")
	}

	group.Primary.Do("CONFIG", "SET", "requirepass", "hunter2")
	expectRefusal(t, group.URL, "for the primary, add it to the URL")
	expectRefusal(t, group.URL+"&sentinel_username=watcher&sentinel_password=right", "the server needs a password")
	for _, sentinel := range group.Sentinels {
		sentinel.Do("ACL", "SETUSER", "default", ">hunter2")
	}
	expectRefusal(t, strings.Replace(group.URL, "//", "//:hunter2@", 1), "the sentinels need a password; add sentinel_password")
}

// A process that starts during a failover must not be stopped by it.
func TestReplicaAtStart(t *testing.T) {
	t.Parallel()
	primary, replica := testserver.StartRedis(t, "--repl-diskless-sync-delay", "0"), testserver.StartRedis(t)
	replicate(t, replica, primary)
	s := open(t, replica.URL)
	testserver.Await(t, "a write to say why it fails", func() error {
		text := fmt.Sprint(s.Set(t.Context(), "key", []byte("value"), time.Hour))
		return unless(strings.Contains(text, "READONLY"), text)
	})
	replica.Do("REPLICAOF", "NO", "ONE")
	awaitBothLanes(t, s)
}

// certify writes a certificate for 127.0.0.1 that is its own authority, and its key.
func certify(t *testing.T) (certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "test"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	write := func(kind string, der []byte) string {
		file := filepath.Join(t.TempDir(), "pem")
		must(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return file
	}
	return write("CERTIFICATE", cert), write("PRIVATE KEY", private)
}

func TestTLSAndACL(t *testing.T) {
	t.Parallel()
	cert, key := certify(t)
	stranger, _ := certify(t)
	port := testserver.Port(t)
	server := testserver.StartRedis(t, "--requirepass", "admin",
		"--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert)
	addUser(t, server, "larder")
	url := "rediss://larder:hunter2@127.0.0.1:" + port + "/1"

	storetest.Run(t, opener(url+"?ca="+cert+"&cert="+cert+"&key="+key))
	if denied := server.Do("ACL", "LOG").([]any); len(denied) > 0 {
		t.Errorf("the documented ACL denied %v", denied)
	}
	expectRefusal(t, url, "certificate")
	expectRefusal(t, url+"?ca="+stranger, "certificate")
	expectRefusal(t, url+"?ca="+cert, "certificate required")
}
