package main

import (
	"crypto/tls"
	"crypto/x509"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	connections = 16
	period      = 1500 * time.Millisecond
)

// client does one piece of work, and prints its figure.
func client(args []string) error {
	flags := flag.NewFlagSet("client", flag.ExitOnError)
	ca, proxy, sendKey := flags.String("ca", "", ""), flags.String("proxy", "", ""), flags.Bool("key", false, "")
	_ = flags.Parse(args) // it exits on an error
	transport := &http.Transport{TLSClientConfig: &tls.Config{}, MaxIdleConnsPerHost: connections}
	if *proxy != "" {
		transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: *proxy})
	}
	if *ca != "" {
		pem, err := os.ReadFile(*ca)
		if err != nil {
			return err
		}
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem)
	}
	get := func(path string, size int64) error {
		req, err := http.NewRequest(http.MethodGet, flags.Arg(1)+path, nil)
		if err != nil {
			return err
		}
		if *sendKey {
			req.Header.Set("Authorization", "Bearer "+key)
		}
		resp, err := transport.RoundTrip(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if path == "/hold" {
			fmt.Println("open")
			defer fmt.Println("ended")
		}
		n, err := io.Copy(io.Discard, resp.Body)
		if err == nil && n != size {
			err = fmt.Errorf("status %d, with %d bytes", resp.StatusCode, n)
		}
		return err
	}
	if flags.Arg(0) == "crowd" {
		if err := crowd(transport, flags.Arg(1)); err != nil {
			return err
		}
	}
	figure, err := work(flags.Arg(0), get)
	if err == nil {
		fmt.Print(figure)
	}
	return err
}

// crowd opens requests that are costly to match, and keeps sending more, until the process ends.
func crowd(transport *http.Transport, base string) error {
	costly := "/%2541%5c" + strings.Repeat("/;/", 2700) + "%3f"
	client := &http.Client{Transport: transport}
	for range 240 {
		resp, err := client.Get(base + "/crowd" + costly) //nolint:bodyclose // it is to stay open
		if err != nil {
			return err
		} else if resp.StatusCode != http.StatusOK {
			return fmt.Errorf("a request of the crowd has status %d", resp.StatusCode)
		}
	}
	for range 8 {
		go func() {
			for {
				resp, err := client.Get(base + "/more" + costly)
				if err != nil {
					return
				}
				_, _ = io.Copy(io.Discard, resp.Body)
				_ = resp.Body.Close()
			}
		}()
	}
	return nil
}

func work(name string, get func(path string, size int64) error) (float64, error) {
	start := time.Now()
	switch name {
	case "hold", "crowd":
		return 0, get("/hold", 0)
	case "download":
		err := get("/download", downloadSize)
		return downloadSize / 1e6 / time.Since(start).Seconds(), err
	case "latency":
		var times []float64
		for time.Since(start) < period {
			sent := time.Now()
			if err := get("/", replySize); err != nil {
				return 0, err
			}
			times = append(times, time.Since(sent).Seconds()*1000)
		}
		return median(times), nil
	}
	rate := func(d time.Duration) (float64, error) {
		var group errgroup.Group
		var done atomic.Int64
		start := time.Now()
		for range connections {
			group.Go(func() (err error) {
				for ; err == nil && time.Since(start) < d; done.Add(1) {
					err = get("/", replySize)
				}
				return err
			})
		}
		err := group.Wait()
		return float64(done.Load()) / time.Since(start).Seconds(), err
	}
	if _, err := rate(period / 3); err != nil { // the handshakes are not counted
		return 0, err
	}
	return rate(period)
}
