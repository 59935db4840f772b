import com.sun.net.httpserver.HttpServer;
import java.io.BufferedReader;
import java.io.File;
import java.io.FileOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Base64;
import java.util.HashSet;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.crypto.key.KeyProvider;
import org.apache.hadoop.crypto.key.KeyProviderCryptoExtension;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.ha.HAServiceProtocol.RequestSource;
import org.apache.hadoop.ha.HAServiceProtocol.StateChangeRequestInfo;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.minikdc.MiniKdc;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerState;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler;

/**
 * `FOLDER PORT AUTHENTICATION`: runs HDFS, two ResourceManagers and two NodeManagers on loopback, and writes their
 * configuration to FOLDER/conf. On PORT it answers one line: `applications`, `staged`, `preempt` or `failover`.
 */
public class MiniHadoop {
    static final InetAddress LOOPBACK = InetAddress.getLoopbackAddress();

    static String freeAddress() throws Exception {
        try (ServerSocket socket = new ServerSocket(0, 1, LOOPBACK)) {
            return "localhost:" + socket.getLocalPort();
        }
    }

    /** Starts a KDC with the principals `hadoop` and `reader`, and adds what makes the daemons and their clients use it. */
    static void secure(String folder, Configuration shared) throws Exception {
        MiniKdc kdc = new MiniKdc(MiniKdc.createConf(), new File(folder));
        kdc.start();
        kdc.createPrincipal(new File(folder, "hadoop.keytab"), "hadoop/localhost");
        kdc.createPrincipal(new File(folder, "reader.keytab"), "reader");
        Files.copy(kdc.getKrb5conf().toPath(), Paths.get(folder, "conf", "krb5.conf"));
        String principal = "hadoop/localhost@" + kdc.getRealm(), keytab = folder + "/hadoop.keytab";
        for (String daemon : new String[] {"dfs.namenode", "dfs.datanode"}) {
            shared.set(daemon + ".kerberos.principal", principal);
            shared.set(daemon + ".keytab.file", keytab);
        }
        shared.set("yarn.resourcemanager.principal", "hadoop/_HOST@" + kdc.getRealm());
        shared.set("hadoop.security.authentication", "kerberos");
        shared.set("hadoop.rpc.protection", "privacy");
        shared.set("dfs.block.access.token.enable", "true");
        shared.set("dfs.data.transfer.protection", "privacy");
        shared.set("dfs.encrypt.data.transfer.cipher.suites", "AES/CTR/NoPadding");
        shared.set("ignore.secure.ports.for.testing", "true");
        // A NodeManager fetches a container's files with the configuration on the class path.
        shared.writeXml(new FileOutputStream(folder + "/core-site.xml"));
        UserGroupInformation.setConfiguration(shared);
        UserGroupInformation.loginUserFromKeytab(principal, keytab);
    }

    /** Preempts so many containers, other than masters, each as soon as it runs. Gives how many it has. */
    static int preempt(CapacityScheduler scheduler, int wanted) throws Exception {
        var preempted = new HashSet<ContainerId>();
        long deadline = System.currentTimeMillis() + 60000;
        while (preempted.size() < wanted && System.currentTimeMillis() < deadline) {
            for (var node : scheduler.getAllNodes()) {
                for (var container : node.getCopiedListOfRunningContainers()) {
                    boolean isWanted = !container.isAMContainer() && container.getState() == RMContainerState.RUNNING;
                    if (isWanted && preempted.size() < wanted && preempted.add(container.getContainerId())) {
                        scheduler.markContainerForKillable(container);
                    }
                }
            }
            Thread.sleep(10);
        }
        return preempted.size();
    }

    /** Makes the encryption zone `/zone`, and gives the URI of a stand-in for KMS that decrypts its files' keys. */
    static String encrypt(MiniDFSCluster dfs) throws Exception {
        KeyProviderCryptoExtension keys = dfs.getNamesystem().getProvider();
        keys.createKey("zone", new KeyProvider.Options(new Configuration()));
        keys.flush();
        dfs.getFileSystem().mkdirs(new Path("/zone"));
        dfs.getFileSystem().createEncryptionZone(new Path("/zone"), "zone");
        HttpServer server = HttpServer.create(new InetSocketAddress(LOOPBACK, 0), 0);
        server.createContext("/kms/v1/keyversion", exchange -> {
            // Hadoop's client first asks whether it must log in.
            if (!exchange.getRequestMethod().equals("POST")) {
                exchange.sendResponseHeaders(200, -1);
                exchange.close();
                return;
            }
            String request = new String(exchange.getRequestBody().readAllBytes());
            var encrypted = KeyProviderCryptoExtension.EncryptedKeyVersion.createForDecryption(
                    "zone", "zone@0", bytesIn(request, "iv"), bytesIn(request, "material"));
            try (exchange) {
                String key = Base64.getEncoder().encodeToString(keys.decryptEncryptedKey(encrypted).getMaterial());
                exchange.getResponseHeaders().set("Content-Type", "application/json");
                exchange.sendResponseHeaders(200, 0);
                exchange.getResponseBody().write(("{\"name\":\"zone\",\"versionName\":\"EK\",\"material\":\"" + key + "\"}").getBytes());
            } catch (java.security.GeneralSecurityException error) {
                throw new java.io.IOException(error);
            }
        });
        server.start();
        String uri = "kms://http@localhost:" + server.getAddress().getPort() + "/kms";
        Configuration client = new Configuration();
        client.set("hadoop.security.key.provider.path", uri);
        client.set("dfs.client.ignore.namenode.default.kms.uri", "true");
        try (FileSystem files = FileSystem.newInstance(dfs.getURI(), client);
                PrintStream file = new PrintStream(files.create(new Path("/zone/by-hadoop.txt")))) {
            file.println("secret");
        }
        return uri;
    }

    static byte[] bytesIn(String json, String field) {
        return Base64.getDecoder().decode(json.split("\"" + field + "\"")[1].split("\"")[1]);
    }

    public static void main(String[] args) throws Exception {
        Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        String folder = args[0];
        System.setProperty("test.build.data", folder);
        Files.createDirectories(Paths.get(folder, "conf"));
        Configuration shared = new Configuration(false);
        boolean isSecured = args[2].equals("kerberos");
        if (isSecured) {
            secure(folder, shared);
        }
        Configuration dfsSettings = new Configuration();
        shared.forEach(entry -> dfsSettings.set(entry.getKey(), entry.getValue()));
        dfsSettings.set("dfs.blocksize", "16m");
        dfsSettings.set("dfs.ls.limit", "100");
        dfsSettings.set("hadoop.security.key.provider.path", "jceks://file" + folder + "/keys.jceks");
        MiniDFSCluster dfs = new MiniDFSCluster.Builder(dfsSettings).build();
        for (String path : isSecured ? new String[] {"/user/reader", "/tests"} : new String[0]) {
            dfs.getFileSystem().mkdirs(new Path(path));
            dfs.getFileSystem().setOwner(new Path(path), "reader", null);
        }

        shared.set("fs.defaultFS", dfs.getURI().toString());
        shared.set("dfs.replication", "1");
        shared.set("yarn.resourcemanager.ha.enabled", "true");
        shared.set("yarn.resourcemanager.ha.rm-ids", "a,b");
        shared.set("yarn.resourcemanager.connect.retry-interval.ms", "200");
        for (String key : YarnConfiguration.getServiceAddressConfKeys(shared)) {
            shared.set(key + ".a", freeAddress());
            shared.set(key + ".b", freeAddress());
        }
        YarnConfiguration settings = new YarnConfiguration();
        shared.forEach(entry -> settings.set(entry.getKey(), entry.getValue()));
        for (String setting : new String[] {
            "minicluster.fixed.ports=true", "minicluster.use-rpc=true", "minicluster.control-resource-monitoring=true",
            "minicluster.yarn.nodemanager.resource.memory-mb=8192", "scheduler.minimum-allocation-mb=256",
            "nodemanager.resource-monitor.interval-ms=500", "resourcemanager.cluster-id=mini",
            "nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage=100",
            "resourcemanager.ha.automatic-failover.enabled=false", "resourcemanager.recovery.enabled=true",
            "resourcemanager.fs.state-store.uri=file://" + folder + "/state",
            "resourcemanager.work-preserving-recovery.scheduling-wait-ms=500",
            "scheduler.capacity.root.queues=default,reports", "scheduler.capacity.maximum-am-resource-percent=0.9",
            "scheduler.capacity.root.default.capacity=60", "scheduler.capacity.root.reports.capacity=40"}) {
            settings.set("yarn." + setting.split("=")[0], setting.split("=")[1]);
        }
        // A ResourceManager that becomes active reads its queues anew, from the class path.
        settings.writeXml(new FileOutputStream(folder + "/capacity-scheduler.xml"));
        MiniYARNCluster yarn = new MiniYARNCluster("yarn", 2, 2, 1, 1);
        yarn.init(settings);
        yarn.start();
        yarn.waitForNodeManagersToConnect(60000);
        if (!isSecured) {
            shared.set("hadoop.security.key.provider.path", encrypt(dfs));
        }
        shared.writeXml(new FileOutputStream(folder + "/conf/core-site.xml"));

        ServerSocket control = new ServerSocket(Integer.parseInt(args[1]), 9, LOOPBACK);
        while (true) {
            try (Socket socket = control.accept(); PrintStream out = new PrintStream(socket.getOutputStream())) {
                String command = new BufferedReader(new InputStreamReader(socket.getInputStream())).readLine();
                int active = yarn.getActiveRMIndex();
                if ("applications".equals(command)) {
                    yarn.getResourceManager(active).getRMContext().getRMApps().values().stream()
                            .filter(each -> !each.isAppInCompletedStates())
                            .forEach(each -> out.println(each.getApplicationId() + " " + each.getQueue() + " " + each.getName()));
                } else if ("staged".equals(command)) {
                    for (var staged : dfs.getFileSystem().globStatus(new Path("/user/*/.millrace/*"))) {
                        out.println(staged.getPath());
                    }
                } else if ("preempt".equals(command)) {
                    out.println(preempt((CapacityScheduler) yarn.getResourceManager(active).getResourceScheduler(), 8));
                } else if ("failover".equals(command)) {
                    StateChangeRequestInfo why = new StateChangeRequestInfo(RequestSource.REQUEST_BY_USER);
                    yarn.getResourceManager(active).getRMContext().getRMAdminService().transitionToStandby(why);
                    yarn.getResourceManager(1 - active).getRMContext().getRMAdminService().transitionToActive(why);
                }
            }
        }
    }
}
