# `rpmbuild --without isal` compresses with zlib, where ISA-L (in EPEL) is not to be had.
%bcond_without isal
# `--without slurm` leaves out the plugin.
%bcond_without slurm
# `--define 'libbpf_archive libbpf-VERSION.tar.gz'` links that libbpf statically.

# Only a distribution with systemd's macros defines this.
%{!?_unitdir:%global _unitdir /usr/lib/systemd/system}

# setup-inspect compiles the Python source, for the Python that it chooses.
%global __brp_python_bytecompile %{nil}
%global setup_inspect %{_prefix}/libexec/dftracer/setup-inspect

%global make_settings PREFIX=%{_prefix} LIBDIR=%{_libdir} UNITDIR=%{_unitdir} V=1 GZIP_LIBRARY=%{?with_isal:isal}%{!?with_isal:zlib} %{!?with_slurm:SLURM_PREFIX=}

Name:           dftracerd
Version:        0.1.0
Release:        1%{?dist}
Summary:        eBPF file I/O tracer that writes DFTracer traces
License:        MIT AND (MIT OR GPL-2.0-only)%{?libbpf_archive: AND (LGPL-2.1-only OR BSD-2-Clause)}
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  clang >= 14
BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  python3
BuildRequires:  systemd-rpm-macros
BuildRequires:  uthash-devel
BuildRequires:  pkgconfig(jansson)
BuildRequires:  pkgconfig(libdw)
BuildRequires:  pkgconfig(libelf)
BuildRequires:  pkgconfig(libsystemd)
BuildRequires:  pkgconfig(libxxhash)
BuildRequires:  pkgconfig(yaml-0.1)
BuildRequires:  pkgconfig(zlib)
%if %{defined libbpf_archive}
Source1:        %{libbpf_archive}
Provides:       bundled(libbpf)
%else
BuildRequires:  pkgconfig(libbpf) >= 1.1
%endif
%if %{with isal}
BuildRequires:  pkgconfig(libisal)
%endif
%if %{with slurm}
BuildRequires:  slurm-devel
%endif
# The unwinder loads its demangler.
Requires:       libstdc++
Recommends:     (python3 >= 3.9 or python3.11)
%{?systemd_ordering}

%description
dftracerd records the file I/O of programs from the kernel, so they need not be
rebuilt, preloaded or restarted. With its service on a node, every user can
trace their own processes and cgroups without privilege.

This package holds the service, dftracer-ctl, dftracer-inspect, the Slurm
plugin, and the library and headers with which C and C++ programs mark regions.
Run /usr/libexec/dftracer/setup-inspect once, to add the Python libraries that
dftracer-inspect needs.

%prep
%setup -q

%build
%set_build_flags
%make_build %{make_settings} %{?libbpf_archive:LIBBPF_ARCHIVE=%{SOURCE1}}

%install
%make_install %{make_settings} %{?libbpf_archive:LIBBPF_ARCHIVE=%{SOURCE1}}
install -d %{buildroot}%{_sysconfdir}
mv %{buildroot}%{_datadir}/dftracer %{buildroot}%{_sysconfdir}/

%post
/sbin/ldconfig
%{setup_inspect} --refresh || :
%{?systemd_post:%systemd_post dftracerd.socket dftracerd.service}

%preun
[ "$1" != 0 ] || %{setup_inspect} --remove || :
%{?systemd_preun:%systemd_preun dftracerd.socket dftracerd.service}

%postun
/sbin/ldconfig
%{?systemd_postun_with_restart:%systemd_postun_with_restart dftracerd.service}

%files
%license LICENSE %{?libbpf_archive:build/libbpf/source/LICENSE.BSD-2-Clause}
%doc docs/*.md
%dir %{_sysconfdir}/dftracer
%config(noreplace) %{_sysconfdir}/dftracer/dftracer-alerts.yml
%config(noreplace) %{_sysconfdir}/dftracer/dftracerd.yaml
%if %{with slurm}
%config(noreplace) %{_sysconfdir}/dftracer/plugstack.conf
%endif
%{_bindir}/dftracer-ctl
%{_bindir}/dftracer-inspect
%{_bindir}/dftracerd
%{_includedir}/dftracer/
%{_libdir}/libdftracer*
%{_libdir}/cmake/dftracer/
%{_libdir}/pkgconfig/dftracer.pc
%{_prefix}/lib/dftracer/
%{_prefix}/libexec/dftracer/
%{_unitdir}/dftracerd.service
%{_unitdir}/dftracerd.socket
%{_datadir}/bash-completion/completions/dftracer*
%{_mandir}/man[158]/dftracer*

%changelog
* Fri Dec 25 2026 The dftracerd authors - 0.1.0-1
- First release.
