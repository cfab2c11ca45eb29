# To build from source:
#   git archive --prefix=muster-0.2.0/ -o ~/rpmbuild/SOURCES/muster-0.2.0.tar.gz HEAD
#   dnf builddep packaging/rpm/muster.spec && rpmbuild -bb packaging/rpm/muster.spec

%global about %{expand:
Muster provides service registration, locks, leader election and watches on
the database that a fleet already has.}

Name:           muster
Version:        0.2.0
Release:        1%{?dist}
Summary:        Coordination on PostgreSQL or MySQL: the command line
License:        Apache-2.0
Source0:        muster-%{version}.tar.gz

BuildRequires:  cmake >= 3.22
%if 0%{?rhel} == 9
# RHEL 9's own compiler is GCC 11.
BuildRequires:  gcc-toolset-13-gcc-c++
BuildRequires:  gcc-toolset-13-annobin-plugin-gcc
%else
BuildRequires:  gcc-c++ >= 12
%endif
BuildRequires:  libstdc++-static
BuildRequires:  systemd-rpm-macros
BuildRequires:  cmake(absl)
BuildRequires:  cmake(CLI11)
BuildRequires:  cmake(fmt)
BuildRequires:  cmake(nlohmann_json)
BuildRequires:  cmake(spdlog)
BuildRequires:  cmake(tomlplusplus)
BuildRequires:  libcsv-devel
BuildRequires:  msgpack-devel
BuildRequires:  rapidjson-devel
BuildRequires:  utf8cpp-devel
BuildRequires:  pkgconfig(libmariadb)
BuildRequires:  pkgconfig(libmicrohttpd)
BuildRequires:  pkgconfig(libpq)
BuildRequires:  pkgconfig(libsystemd)
BuildRequires:  pkgconfig(libuv)
BuildRequires:  pkgconfig(libxxhash)
BuildRequires:  pkgconfig(ncursesw)
BuildRequires:  pkgconfig(openssl)
BuildRequires:  pkgconfig(prometheus-cpp-core)
BuildRequires:  pkgconfig(sqlite3)
BuildRequires:  pkgconfig(zlib)

%description %{about}

The muster command reads and writes keys, and runs programs under locks.

%package agent
Summary:        Coordination on PostgreSQL or MySQL: the agent
Requires(pre):  /usr/sbin/groupadd /usr/sbin/useradd
Recommends:     muster
Provides:       user(muster) group(muster)

%description agent %{about}

One agent runs on each host, and serves its processes on a Unix socket.

%package -n libmuster
Summary:        Coordination on PostgreSQL or MySQL: the client library

%description -n libmuster %{about}

Programs use this library to talk to the agent on their host.

%package -n libmuster-devel
Summary:        Coordination on PostgreSQL or MySQL: development files
Requires:       libmuster%{?_isa} = %{version}-%{release}

%description -n libmuster-devel %{about}

These are the C and C++ headers, the static library, and the files for
pkg-config and CMake.

%prep
%setup -q

%build
%if 0%{?rhel} == 9
. /opt/rh/gcc-toolset-13/enable
%endif
%cmake -DBUILD_TESTING=OFF -DMUSTER_STATIC_CLI=OFF -DCMAKE_INSTALL_LIBDIR=%{_lib} \
  -DMUSTER_ZSH_COMPLETION_DIR=share/zsh/site-functions
%cmake_build

%install
%cmake_install
install -D -m 0644 -t %{buildroot}%{_unitdir} packaging/systemd/*
install -D -m 0600 -t %{buildroot}%{_sysconfdir}/muster packaging/agent.toml
install -D -m 0644 -t %{buildroot}%{_datadir}/muster helm/muster/alerts.yaml helm/muster/dashboard.json
install -d %{buildroot}%{_localstatedir}/lib/muster

%check
%{buildroot}%{_bindir}/muster-agent check-config --config packaging/agent.toml --db sqlite:unused.db

%pre agent
getent group muster >/dev/null || groupadd --system muster
getent passwd muster >/dev/null ||
  useradd --system --gid muster --home-dir /var/lib/muster --shell /sbin/nologin --comment "Muster agent" muster

%post agent
%systemd_post muster-agent.socket muster-agent.service

%preun agent
%systemd_preun muster-agent.socket muster-agent.service

# An upgrade leaves the socket listening. It does not wait for the restart, which lasts as long as a database outage.
%postun agent
if [ "$1" -ge 1 ] && [ -d /run/systemd/system ]; then
  systemctl daemon-reload || :
  systemctl --no-block try-restart muster-agent.service || :
fi

%post -n libmuster -p /sbin/ldconfig

%postun -n libmuster -p /sbin/ldconfig

%files
%license LICENSE
%doc docs/*.md
%{_bindir}/muster
%{_mandir}/man1/muster.1*
%{_datadir}/bash-completion/completions/muster
%{_datadir}/zsh/site-functions/_muster

%files agent
%license LICENSE
%{_bindir}/muster-agent
%{_mandir}/man8/muster-agent.8*
%{_datadir}/bash-completion/completions/muster-agent
%{_datadir}/zsh/site-functions/_muster-agent
%{_datadir}/muster
%{_unitdir}/muster-agent.service
%{_unitdir}/muster-agent.socket
%dir %{_sysconfdir}/muster
%config(noreplace) %attr(0600,muster,muster) %{_sysconfdir}/muster/agent.toml
%dir %attr(0700,muster,muster) %{_localstatedir}/lib/muster

%files -n libmuster
%license LICENSE
%{_libdir}/libmuster.so.1*

%files -n libmuster-devel
%{_includedir}/muster*
%{_libdir}/cmake/muster
%{_libdir}/libmuster.a
%{_libdir}/libmuster.so
%{_libdir}/pkgconfig/muster.pc

%changelog
* Sat Jan 02 2027 Muster packaging <packaging@muster.invalid> - 0.2.0-1
- See CHANGELOG.md in the source.

* Sat Jan 02 2027 Muster packaging <packaging@muster.invalid> - 0.1.0-1
- First release.
