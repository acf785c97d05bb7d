# Packs the tree that dist.sh has staged. The binary is stripped and the man pages are compressed.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
# Whatever the building host prefers, EL8's rpm must be able to read the result.
%global _binary_payload w6.gzdio
%global _rpmformat 4

Name: netcheck
Version: %{netcheck_version}
Release: 1
Summary: Network preflight for Slurm clusters
License: MIT
AutoReqProv: no
Requires: libc.so.6(GLIBC_%{glibc})(64bit)
Requires(post): coreutils, /usr/sbin/groupadd, /usr/sbin/useradd

%description
Checks that nodes can talk to each other on every network they have and, if
not, says what is to blame. Holds the command, the agent and the Slurm prolog.

%install
cp -a "%{tree}/." "%{buildroot}"

%post
%include %{hooks}
after_install

%preun
%include %{hooks}
[ "$1" -ne 0 ] || before_removal

%postun
%include %{hooks}
[ "$1" -ne 0 ] || after_removal

%files
%defattr(-,root,root,-)
/usr/bin/netcheck
/usr/lib/systemd/system/netcheck-agent.service
/usr/lib/systemd/system/netcheck-watch.service
/usr/libexec/netcheck
/usr/share/bash-completion/completions/netcheck
/usr/share/fish/vendor_completions.d/netcheck.fish
/usr/share/netcheck
/usr/share/zsh/site-functions/_netcheck
%doc /usr/share/man/man1/*
%doc /usr/share/man/man5/*
%dir /usr/share/doc/netcheck
%license /usr/share/doc/netcheck/copyright
%dir /etc/netcheck
%config(noreplace) /etc/netcheck/netcheck.toml
