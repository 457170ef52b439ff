"""What is needed from this machine: Java, Delta's jars and throwaway database servers."""
